package ibverbs

import "slices"

// fifo is a queue that reuses its storage.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int { return len(f.items) - f.head }

func (f *fifo[T]) push(items ...T) {
	if f.head > 0 && f.head >= f.len() {
		f.items, f.head = slices.Delete(f.items, 0, f.head), 0
	}
	f.items = append(f.items, items...)
}

// pushFront puts back items that were taken.
func (f *fifo[T]) pushFront(items []T) {
	if len(items) <= f.head {
		f.head -= len(items)
		copy(f.items[f.head:], items)
		return
	}
	f.items = slices.Insert(f.items, f.head, items...)
}

func (f *fifo[T]) pop() T {
	f.head++
	return f.items[f.head-1]
}

// take moves the oldest items into buf.
func (f *fifo[T]) take(buf []T) int {
	n := copy(buf, f.items[f.head:])
	f.head += n
	return n
}

// extract removes and returns the items that match.
func (f *fifo[T]) extract(match func(T) bool) (matched []T) {
	kept := f.items[:0]
	for _, item := range f.items[f.head:] {
		if match(item) {
			matched = append(matched, item)
		} else {
			kept = append(kept, item)
		}
	}
	f.items, f.head = kept, 0
	return matched
}
