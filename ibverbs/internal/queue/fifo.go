package queue

// FIFO is a queue that reuses its storage. The zero FIFO is empty.
type FIFO[T any] struct {
	items      []T // a power of two
	head, tail int
}

// Len returns how many items it holds.
func (f *FIFO[T]) Len() int { return f.tail - f.head }

// at returns the item that n others were pushed before.
func (f *FIFO[T]) at(n int) *T { return &f.items[n&(len(f.items)-1)] }

// Push returns the place of a new last item, for the caller to fill.
func (f *FIFO[T]) Push() *T {
	if f.tail-f.head == len(f.items) {
		f.grow()
	}
	f.tail++
	return &f.items[(f.tail-1)&(len(f.items)-1)]
}

// Append pushes items.
func (f *FIFO[T]) Append(items []T) {
	f.reserve(len(items))
	n := copy(f.items[f.tail&(len(f.items)-1):], items)
	copy(f.items, items[n:])
	f.tail += len(items)
}

// reserve makes room for n more items.
func (f *FIFO[T]) reserve(n int) {
	for f.tail-f.head+n > len(f.items) {
		f.grow()
	}
}

func (f *FIFO[T]) grow() {
	old := *f
	f.items = make([]T, max(2*len(f.items), 4))
	for n := f.head; n < f.tail; n++ {
		*f.at(n) = *old.at(n)
	}
}

// First returns the oldest item.
func (f *FIFO[T]) First() *T { return f.at(f.head) }

// Pop removes the oldest item, which is valid until the next Push.
func (f *FIFO[T]) Pop() *T {
	f.head++
	return &f.items[(f.head-1)&(len(f.items)-1)]
}
