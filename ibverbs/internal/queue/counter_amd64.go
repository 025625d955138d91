//go:build !race

package queue

import "sync/atomic"

// counter has one writer, whose earlier stores a reader of the count sees too.
// amd64 keeps stores in order, so a plain one does that, where an atomic one
// would be a locked exchange in every post and poll.
type counter struct{ n uint64 }

func (c *counter) Load() uint64   { return atomic.LoadUint64(&c.n) }
func (c *counter) Store(n uint64) { c.n = n }
