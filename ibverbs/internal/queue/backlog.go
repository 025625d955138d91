package queue

import "github.com/genverbs/verbs"

// backlog has the completions that have left a device and reached no caller.
// One QP's can be extracted in time that does not depend on how many others it holds.
type backlog struct {
	items FIFO[buffered]
	holes int // extracted items

	// byQP lists the items before the indexed'th. Only extract needs that, so only it pays.
	byQP    map[uint32][]int
	indexed int
}

type buffered struct {
	wc verbs.WC
	// key is that of the queue in which it keeps a place, or 0.
	key       uint32
	shared    bool // that is an SRQ
	extracted bool
}

func (b *backlog) len() int { return b.items.Len() - b.holes }

// add appends completions that keep their places in a queue, which may be nil.
func (b *backlog) add(wcs []verbs.WC, w *Work) {
	var key uint32
	if w != nil {
		key = w.key()
		w.untaken.Store(w.untaken.Load() + uint64(len(wcs)))
	}
	b.items.reserve(len(wcs))
	items, tail, shared := b.items.items, b.items.tail, w != nil && w.shared != nil
	for i := range wcs {
		item := &items[(tail+i)&(len(items)-1)]
		item.wc, item.key, item.shared, item.extracted = wcs[i], key, shared, false
	}
	b.items.tail += len(wcs)
}

// take moves the oldest completions into buf, and returns how many.
func (b *backlog) take(buf []verbs.WC) (n int) {
	for n < len(buf) && b.items.Len() > 0 {
		if item := b.items.Pop(); item.extracted {
			b.holes--
		} else {
			buf[n] = item.wc
			item.freePlace()
			n++
		}
	}
	if b.byQP != nil && b.items.head >= b.indexed {
		b.byQP = nil
	}
	return n
}

// extract appends the completions of one stamp to list, oldest first, and removes them.
func (b *backlog) extract(list []verbs.WC, stamp uint32) []verbs.WC {
	if b.byQP == nil {
		b.byQP = map[uint32][]int{}
	}
	for b.indexed = max(b.indexed, b.items.head); b.indexed < b.items.tail; b.indexed++ {
		owner := stampOf(&b.items.at(b.indexed).wc)
		b.byQP[owner] = append(b.byQP[owner], b.indexed)
	}
	for _, i := range b.byQP[stamp] {
		if item := b.items.at(i); i >= b.items.head {
			list, item.extracted = append(list, item.wc), true
			item.freePlace()
			b.holes++
		}
	}
	if delete(b.byQP, stamp); b.holes > b.len() {
		b.compact()
	}
	return list
}

// compact closes the holes, and drops the index.
func (b *backlog) compact() {
	for range b.items.Len() {
		if item := *b.items.Pop(); !item.extracted {
			*b.items.Push() = item
		}
	}
	b.holes, b.byQP = 0, nil
}

func (item *buffered) freePlace() {
	if w := lookUp(item.key); !item.shared {
		w.freePlace()
	} else if w != nil {
		w.poller.Lock()
		w.freePlace()
		w.poller.Unlock()
	}
}

// freePlace follows the taking of a completion. w is nil if it has been closed.
func (w *Work) freePlace() {
	if w != nil {
		w.untaken.Store(max(w.untaken.Load(), 1) - 1) // its key may have passed to another queue
	}
}
