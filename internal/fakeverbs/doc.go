// Package fakeverbs is a libibverbs.so.1 for tests: a software device that
// moves data between its own QPs, misbehaves on request, and reports misuse
// that would hang or crash a program on a real one.
//
// [New] builds the library with gcc, loads it in place of the real one, and
// plugs in a device. No verb may be called in the process before that.
//
// Requests run within the call that posts them, unless the device is held (see
// [Device.Hold]), so a test decides exactly when each completion lands.
//
// Where providers differ, the fake takes the quirk that is hardest on its
// caller. The undefined fields of a failed completion are always wrong, and a
// work queue's slot is free only once a completion covering it was polled.
package fakeverbs
