//go:build !linux

package hostmem

import "errors"

// Map is unsupported on this system.
func Map(int, bool) (Mapping, error) { return Mapping{}, errors.ErrUnsupported }

// Free does nothing.
func (Mapping) Free() {}

// LockLimit reports no limit.
func LockLimit() (uint64, bool) { return 0, false }
