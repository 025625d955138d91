package ibverbs

import "sync"

// Values attaches a value to each request in flight, by choosing its ID. The
// zero Values is ready to use.
type Values[T any] struct {
	mu     sync.Mutex
	values map[uint64]T
	last   uint64
}

// Attach keeps value and returns the ID to post its request with. IDs count
// from 1 and are never reused.
func (v *Values[T]) Attach(value T) uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.values == nil {
		v.values = map[uint64]T{}
	}
	v.last++
	v.values[v.last] = value
	return v.last
}

// Take returns and forgets the value for an ID. Call it when the request has
// completed or could not be posted.
func (v *Values[T]) Take(id uint64) (T, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	value, ok := v.values[id]
	delete(v.values, id)
	return value, ok
}

// Len returns how many values have not been taken.
func (v *Values[T]) Len() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.values)
}
