package main

import (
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

// With whoever is at the other ends of two FIFOs.
func exchange() {
	const turns = 50000
	there, _ := syscall.Open("there", syscall.O_WRONLY, 0)
	back, _ := syscall.Open("back", syscall.O_RDONLY, 0)
	awaitInput("ready")
	start := time.Now()
	passBytes(15, there, back, turns)
	tell("elapsed", time.Since(start))
	tell("turns", turns)
	awaitInput("done")
}

func init() {
	modes["exchange"] = exchange
}
