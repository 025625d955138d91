package emulated

import (
	"cmp"
	"math"
	"syscall"
	"testing"
	"unsafe"

	"github.com/genverbs/verbs"
)

// FailDevice raises IBV_EVENT_DEVICE_FATAL. Until the test ends the adapter does
// nothing, and every command that does not destroy something gives EIO.
func FailDevice(tb testing.TB) { turnOn(tb, "emulated_device_failed") }

// RemoveDevice is [FailDevice] as a hot unplug has it. Event descriptors give EIO
// once they are empty, and so does a command that destroys, although it works.
func RemoveDevice(tb testing.TB) { turnOn(tb, "emulated_device_removed") }

// FailQP moves a QP to the error state, with IBV_EVENT_QP_FATAL.
func FailQP(tb testing.TB, number uint32) {
	tb.Helper()
	Raise(tb, number, verbs.IBV_EVENT_QP_FATAL)
}

// Raise queues events about a QP, all at once.
func Raise(tb testing.TB, qp uint32, events ...verbs.EventType) {
	tb.Helper()
	if uint8(call(library.Symbol("emulated_raise_qp"), uintptr(qp), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)))) == 0 {
		tb.Fatalf("the emulated adapter has no QP %d", qp)
	}
}

// Wake makes every event descriptor readable with no event behind it, so that the read gives EAGAIN.
func Wake() { call(library.Symbol("emulated_wake")) }

// Refusal is an error of the kernel's.
type Refusal struct {
	// Verb is named as in C. csrc/kernel/fault.c lists them.
	Verb  string
	Errno syscall.Errno
	// Times is how many calls fail, by default all.
	Times int
	// Device, unless it is 0, is the only one of [SetDevices] that refuses, counted from 1.
	Device int
}

// Refuse has the kernel fail a verb, until undo is called or the test ends.
func Refuse(tb testing.TB, r Refusal) (undo func()) {
	set := func(times int) {
		call(library.Symbol("emulated_refuse"), uintptr(unsafe.Pointer(cString(r.Verb))), uintptr(r.Errno), uintptr(times), uintptr(r.Device-1))
	}
	set(cmp.Or(r.Times, math.MaxInt32))
	undo = func() { set(0) }
	tb.Cleanup(undo)
	return undo
}

// Calls counts the calls of a verb that [Refuse] knows.
func Calls(verb string) int {
	return int(call(library.Symbol("emulated_calls"), uintptr(unsafe.Pointer(cString(verb)))))
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }
