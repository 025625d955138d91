//go:build !amd64 || race

package queue

import "sync/atomic"

// counter has one writer, whose earlier stores a reader of the count sees too.
type counter struct{ atomic.Uint64 }
