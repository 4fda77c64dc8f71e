// Stacks that frame pointers get wrong in Go, and the waits of goroutines. Its one argument names a mode.
package main

import (
	"os"
	"runtime"
	"time"
)

var (
	modes = map[string]func(){"leaf": leaves, "grow": grow, "clock": clock, "idle": idle}
	sink  uint64
	kept  []byte
)

// A slow machine takes longer, so that stacks which are seen for the first time stay a small part.
func repeat(work func()) {
	for round, end := 0, time.Now().Add(400*time.Millisecond); round < 300 || time.Now().Before(end); round++ {
		work()
	}
}

func scramble(value uint64) uint64 {
	for turn := 0; turn < 100000; turn++ {
		value = (value ^ value>>7) * 0x2545f4914f6cdd1d
	}
	return value
}

// It calls nothing once scramble is inlined, and so has no frame.
//
//go:noinline
func leaf(value uint64) uint64 {
	return scramble(value + 1)
}

//go:noinline
func middle() {
	sink += leaf(sink)
}

func leaves() {
	repeat(middle)
}

//go:noinline
func descend(depth int) byte {
	var frame [2000]byte
	frame[depth] = 1
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + frame[sink%2000]
}

// New goroutines outgrow their stacks, which takes morestack, and collecting garbage takes systemstack.
func grow() {
	done := make(chan byte)
	repeat(func() {
		go func() { done <- descend(100) }()
		kept = make([]byte, 100000+int(<-done))
		runtime.GC()
	})
}

// The runtime calls the vDSO on the system stack.
func clock() {
	repeat(func() {})
}

func idle() {
	time.Sleep(300 * time.Millisecond)
}

func main() {
	modes[os.Args[1]]()
}
