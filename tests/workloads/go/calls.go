package main

/*
#cgo CFLAGS: -D_GNU_SOURCE
#include "../doze.h"

void callBack(int depth);

static FRAME __attribute__((unused)) void from_go(int depth)
{
	if (depth > 0) {
		callBack(depth - 1);
	} else {
		await_go();
		doze();
	}
}
*/
import "C"

// Go and C call each other twice over, and then C sleeps.
//
//export callBack
func callBack(depth C.int) {
	C.from_go(depth)
}

func init() {
	modes["c"] = func() { C.from_go(2) }
}
