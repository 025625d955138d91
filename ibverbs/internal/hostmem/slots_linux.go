package hostmem

import (
	"math/bits"
	"slices"
	"sort"
	"sync"

	"golang.org/x/sys/unix"
)

// Memory below a huge page is cut from arenas. Holes between small mappings
// would each count against vm.max_map_count, and at that limit the Go runtime
// itself fails.
const arenaSize = 16 << 20

// block is one of the kernel's mappings: an arena, whose slots' size is a power
// of two, or a large region, which is one slot. What a slot has beyond the size
// that was asked for is never touched, and so takes no memory.
type block struct {
	bytes []byte
	slot  int
	// references has a count for each slot that has been given out.
	references []int32
	freed      int
}

func (b *block) slots() int { return len(b.bytes) / b.slot }

// blocks has those with a slot that is in use, or yet to be.
type blocks struct {
	mu     sync.Mutex
	sorted []*block
	arenas [bits.UintSize]*block // the newest for each size of slot
}

var live blocks

// add returns size bytes of a new large mapping.
func (t *blocks) add(mapping []byte, size int) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.insert(&block{bytes: mapping, slot: len(mapping), references: []int32{1}})
	return mapping[:size:size]
}

func (t *blocks) takeSlot(size int) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	class := bits.Len(uint(size - 1))
	b := t.arenas[class]
	if b == nil || len(b.references) == b.slots() {
		arena, err := mmap(nil, arenaSize, unix.MAP_NORESERVE)
		if err != nil {
			return nil, err
		}
		_ = unix.Madvise(arena, unix.MADV_NOHUGEPAGE) // fails only on a kernel that has none
		b = &block{bytes: arena, slot: 1 << class}
		t.arenas[class] = b
		t.insert(b)
	}
	slot := b.bytes[len(b.references)*b.slot:][:size:size]
	b.references = append(b.references, 1)
	return slot, nil
}

func (t *blocks) insert(b *block) { t.sorted = slices.Insert(t.sorted, t.search(b.bytes), b) }

// search returns the place of the first block that ends after memory starts.
func (t *blocks) search(memory []byte) int {
	return sort.Search(len(t.sorted), func(i int) bool { return end(t.sorted[i].bytes) > start(memory) })
}

func (t *blocks) retain(memory []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.search(memory)
	if i == len(t.sorted) || start(memory) < start(t.sorted[i].bytes) {
		return false
	}
	b := t.sorted[i]
	n := int(start(memory)-start(b.bytes)) / b.slot
	if n >= len(b.references) || b.references[n] == 0 {
		return false
	}
	b.references[n]++
	return true
}

func (t *blocks) release(memory []byte) {
	t.mu.Lock()
	i := t.search(memory)
	b := t.sorted[i]
	n := int(start(memory)-start(b.bytes)) / b.slot
	if b.references[n]--; b.references[n] > 0 {
		t.mu.Unlock()
		return
	}
	if b.freed++; b.freed < b.slots() {
		defer t.mu.Unlock() // or the block could be retired first
		discard(b.bytes[n*b.slot:][:b.slot])
		return
	}
	t.sorted = slices.Delete(t.sorted, i, i+1)
	t.mu.Unlock()
	dead.add(b.bytes)
}

// discard zeroes pages and gives them back, without splitting their mapping.
func discard(b []byte) {
	if unix.Madvise(b, unix.MADV_DONTNEED) != nil { // under mlockall
		clear(b)
	}
}
