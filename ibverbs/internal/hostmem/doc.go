// Package hostmem maps page-aligned memory outside the Go heap.
package hostmem

// Mapping is zeroed, page-aligned memory.
type Mapping struct {
	// Bytes may be longer than was asked for.
	Bytes []byte
	// Huge reports whether it came from the host's reserved huge pages.
	Huge bool
}
