// Package hostmem maps page-aligned memory outside the Go heap. The collector
// cannot tell who still holds a slice of it, so its addresses are not used again.
package hostmem

// Mapping is zeroed, page-aligned memory.
type Mapping struct {
	// Bytes may be longer than was asked for.
	Bytes []byte
	// Huge reports whether it came from the host's reserved huge pages.
	Huge bool
}

// Pages says what may back a mapping.
type Pages uint8

// The choices, which differ from 2 MiB up.
const (
	// Reserved is the host's reserved huge pages, or Ordinary if those are refused.
	Reserved Pages = iota
	// Ordinary asks for transparent huge pages.
	Ordinary
	// Sparse has small pages, and may exceed what the host has.
	Sparse
)

// Kind has what is true of any part of some memory.
type Kind struct {
	Inaccessible, ReadOnly, Shared, Huge bool
}
