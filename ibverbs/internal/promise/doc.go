// Package promise is the property test of package ibverbs: every accepted
// request ends exactly once, and its buffer comes back only when the device is
// done with it.
//
// It calls only the public API. Its oracle is on the other side, in the
// in-memory device: what the peer received, and what each buffer holds after
// its request has ended.
package promise
