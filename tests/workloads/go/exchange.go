package main

import (
	"runtime"
	"syscall"
	"time"
)

//go:noinline
func passBytes(depth, there, back, turns int) {
	if depth > 0 {
		passBytes(depth-1, there, back, turns)
		return
	}
	for buffer := make([]byte, 1); turns > 0; turns-- {
		syscall.Write(there, buffer)
		syscall.Read(back, buffer)
	}
}

// The runtime's other threads use the CPU too, while this one waits.
func threadTime() time.Duration {
	const rusageThread = 1
	var usage syscall.Rusage
	syscall.Getrusage(rusageThread, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// With whoever is at the other ends of two FIFOs.
func exchange() {
	const turns = 50000
	there, _ := syscall.Open("there", syscall.O_WRONLY, 0)
	back, _ := syscall.Open("back", syscall.O_RDONLY, 0)
	runtime.LockOSThread()
	awaitInput("ready")
	start, used := time.Now(), threadTime()
	passBytes(15, there, back, turns)
	tell("elapsed", time.Since(start))
	tell("thread", threadTime()-used)
	tell("turns", turns)
	awaitInput("done")
}

func init() {
	modes["exchange"] = exchange
}
