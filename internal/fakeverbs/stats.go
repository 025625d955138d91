package fakeverbs

import "unsafe"

// Objects counts objects by kind.
type Objects struct {
	Contexts, PDs, MRs, MWs, AHs, Channels, CQs, SRQs, QPs int64
}

// Stats is the state of a device, struct device_stats.
type Stats struct {
	Live                               Objects
	AsyncRaised, AsyncRead, AsyncAcked int64
	// LockedBytes is the size of the regions that pin memory.
	LockedBytes int64
	// LockWaits counts the calls that found a spinlock taken.
	LockWaits int64
	// LastAccess holds the access flags of the latest registration.
	LastAccess int64
}

// Stats returns the device's state.
func (d *Device) Stats() (stats Stats) {
	call("fake_stats", d.handle, uintptr(unsafe.Pointer(&stats)))
	return stats
}

// Calls counts the calls of one verb, struct call_stats.
type Calls struct {
	Total int64
	// Direct counts those that came by the direct path.
	Direct int64
}

// Calls counts the calls of a verb, named as in C.
func (d *Device) Calls(verb string) (calls Calls) {
	must(d.tb, call("fake_calls", d.handle, uintptr(unsafe.Pointer(cString(verb))), uintptr(unsafe.Pointer(&calls))),
		"no verb "+verb)
	return calls
}
