package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"sync"
	"time"
)

var (
	ledger, audit sync.Mutex
	catalogue     sync.RWMutex
)

// See ../truth.h.
func tell(name string, value time.Duration) {
	fmt.Println(name, int64(value))
}

func awaitInput(word string) {
	tell(word, 0)
	os.Stdin.Read(make([]byte, 1))
}

// Returns once a goroutine is parked in the function.
func awaitParked(function string) {
	parked := regexp.MustCompile(`\[(sema|sync|chan|select)[^\]]*\]:\n(.+\n)*main\.` + function + `\(`)
	for dump := make([]byte, 1<<20); !parked.Match(dump[:runtime.Stack(dump, true)]); {
		time.Sleep(time.Millisecond)
	}
}

// Starts the waiter, and gives a channel that is closed at its end.
func keepWaiting(name string, waiter func()) chan struct{} {
	ended := make(chan struct{})
	go func() {
		began := time.Now()
		waiter()
		tell(name+" most", time.Since(began))
		close(ended)
	}()
	awaitParked(name)
	began := time.Now()
	time.Sleep(200 * time.Millisecond)
	tell(name+" least", time.Since(began))
	return ended
}

func holdLedger() chan struct{} {
	ledger.Lock()
	defer ledger.Unlock()
	return keepWaiting("waitLedger", waitLedger)
}

func waitLedger() {
	ledger.Lock()
	sink++
	ledger.Unlock()
}

func holdForWriting() chan struct{} {
	catalogue.Lock()
	defer catalogue.Unlock()
	return keepWaiting("waitToRead", waitToRead)
}

func waitToRead() {
	catalogue.RLock()
	sink++
	catalogue.RUnlock()
}

func holdForReading() chan struct{} {
	catalogue.RLock()
	defer catalogue.RUnlock()
	return keepWaiting("waitToWrite", waitToWrite)
}

func waitToWrite() {
	catalogue.Lock()
	sink++
	catalogue.Unlock()
}

func waitAudit() {
	audit.Lock()
}

func waitForJob() {
	<-make(chan int)
}

func waitForEither() {
	select {
	case <-make(chan int):
	case <-make(chan bool):
	}
}

func waitForGroup() {
	var group sync.WaitGroup
	group.Add(1)
	group.Wait()
}

func parkIdle() {
	go waitForJob()
	go waitForEither()
	go waitForGroup()
	for _, function := range []string{"waitForJob", "waitForEither", "waitForGroup"} {
		awaitParked(function)
	}
}

// Some goroutines wait throughout the trace, and one of those for a lock.
func waits() {
	audit.Lock()
	go waitAudit()
	awaitParked("waitAudit")
	parkIdle()
	awaitInput("ready")
	<-holdLedger()
	<-holdForWriting()
	<-holdForReading()
	awaitInput("done")
}

// Its stack grows and moves, and it may go on in another thread. A recursive call is part of the outer one.
//
//go:noinline
func timedCall(depth int, panics bool) {
	if depth > 0 {
		timedCall(depth-1, panics)
		return
	}
	sink += uint64(descend(100))
	runtime.GC()
	time.Sleep(20 * time.Millisecond)
	if panics {
		panic("as planned")
	}
}

func callOnce(panics bool, group *sync.WaitGroup) {
	began := time.Now()
	defer func() {
		if (recover() != nil) != panics {
			os.Exit(99)
		}
		tell("calls least", 20*time.Millisecond)
		tell("calls most", time.Since(began))
		group.Done()
	}()
	timedCall(2, panics)
}

func calls() {
	var group sync.WaitGroup
	for call := 0; call < 16; call++ {
		group.Add(1)
		go callOnce(call%4 == 0, &group)
	}
	group.Wait()
	time.Sleep(100 * time.Millisecond)
}

// A goroutine is still waiting as the process ends.
func exits() {
	audit.Lock()
	keepWaiting("waitAudit", waitAudit)
}

func init() {
	modes["waits"], modes["calls"], modes["exits"] = waits, calls, exits
}
