package emulated

import (
	"os"
	"testing"

	"github.com/genverbs/verbs/ffi"
)

// library is loaded already, and found by its soname.
var library = ffi.NewLibrary(libraryName)

var stepSymbol = library.Symbol("emulated_step")

//go:uintptrescapes
func call(symbol *ffi.Symbol, arguments ...uintptr) uintptr {
	fn, err := symbol.Resolve()
	if err != nil {
		panic(err)
	}
	var a [4]uintptr
	copy(a[:], arguments)
	result, _ := ffi.Call(fn, a[0], a[1], a[2], a[3], 0, 0)
	return result
}

// turnOn sets one of the library's switches until undo is called or the test ends.
func turnOn(tb testing.TB, name string) (undo func()) {
	tb.Helper()
	Device(tb)
	symbol := library.Symbol(name)
	call(symbol, 1)
	undo = func() { call(symbol, 0) }
	tb.Cleanup(undo)
	return undo
}

// ByHand stops the adapter's thread until resume is called or the test ends.
// Meanwhile only [Step] makes the adapter work.
func ByHand(tb testing.TB) (resume func()) { return turnOn(tb, "emulated_by_hand") }

// Step lets the adapter do all that it can. After [ByHand], each step counts as
// one timeout for every request that is being retried.
func Step() { call(stepSymbol) }

// Hold keeps [MLX5] from starting requests, until release is called or the test
// ends. Unlike [ByHand] it leaves events and flushes working. release runs what waits.
func Hold(tb testing.TB) (release func()) { return turnOn(tb, "emulated_hold") }

// ReleaseAfterEvent ends a [Hold] inside the next read of a completion event.
func ReleaseAfterEvent() { call(library.Symbol("emulated_hold"), 2) }

// Basic leaves the adapter without its optional features until the test ends. Call
// it before opening the device. [EFA] loses reads, writes, RNR retry and completion
// channels, and [MLX5] DC, windows, timestamps, moderation, on-demand paging and dmabufs.
func Basic(tb testing.TB) { turnOn(tb, "emulated_basic") }

// Objects counts the open contexts and their kernel objects.
func Objects() int { return int(call(library.Symbol("emulated_objects"))) }

// TakeReport returns what the emulation has reported, which then does not fail the run.
func TakeReport(tb testing.TB) string {
	tb.Helper()
	path := os.Getenv(reportEnv)
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.Truncate(path, 0)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}
