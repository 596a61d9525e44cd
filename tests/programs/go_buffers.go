// Sends buffers from Go's heap, whose pages the collector discards by raw system call.
//
// usage: go_buffers close|linger     closes its fabric at the end, or else waits until its report exists
package main

/*
#include "tests/programs/support/support.h"

static struct link opened;

static void open_pin(void) { opened = open_link("pin"); }
static void close_pin(void) { close_link(&opened); }

static bool sends(void *buffer, size_t size, int byte)
{
    return transfer_carries(opened.domain, buffer, size, LOCAL_RIGHTS, byte);
}
*/
import "C"

import (
	"os"
	"runtime/debug"
	"time"
	"unsafe"
)

const size = 1 << 20

func sendTwice(round int) bool {
	buffer := make([]byte, size)
	start := unsafe.Pointer(&buffer[0])

	return bool(C.sends(start, size, C.int(2*round+1))) && bool(C.sends(start, size, C.int(2*round+2)))
}

func main() {
	C.open_pin()
	for round := 0; round < 20; round++ {
		if !sendTwice(round) {
			println("a send carried old bytes in round", round)
			os.Exit(1)
		}
		debug.FreeOSMemory()
	}
	if os.Args[1] == "close" {
		C.close_pin()
		return
	}
	for {
		if status, err := os.Stat(os.Getenv("FIMRC_STATS")); err == nil && status.Size() > 0 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
