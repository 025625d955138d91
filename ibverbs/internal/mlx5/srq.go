package mlx5

import (
	"sync"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
)

// sharedQueue is an SRQ's ring. Its entries are a linked list, which the adapter
// follows. Those from head to tail are free, and the tail always stays so.
type sharedQueue struct {
	entries unsafe.Pointer
	record  *ffi.BE32
	stride  uint32

	// mu is taken by the poster and by the poller of each CQ.
	mu         sync.Mutex
	ids        []uint64
	head, tail uint16
	posted     uint16
	// waiting are entries outside the list, of which oldest has been there longest.
	waiting []uint16
	oldest  int
}

// newSharedQueue takes a new ring, whose list is in order.
func newSharedQueue(ring *mlx5dv.SRQ, waitQueue bool) *sharedQueue {
	q := &sharedQueue{
		entries: ring.Buf, record: ring.DBRec, stride: ring.Stride,
		ids: make([]uint64, ring.Tail+1), head: uint16(ring.Head), tail: uint16(ring.Tail),
	}
	for waitQueue && len(q.waiting) < len(q.ids)/2 {
		q.waiting = append(q.waiting, q.tail)
		q.tail--
	}
	return q
}

func (q *sharedQueue) link(i uint16) *mlx5dv.WQESRQNextSeg {
	return (*mlx5dv.WQESRQNextSeg)(unsafe.Add(q.entries, uint32(i)*q.stride))
}

func (q *sharedQueue) segments(i uint16) []mlx5dv.WQEDataSeg {
	return unsafe.Slice((*mlx5dv.WQEDataSeg)(unsafe.Pointer(q.link(i))), q.stride/segmentSize)[1:]
}

// PostRecv is mlx5_post_srq_recv.
func (q *sharedQueue) PostRecv(wr *verbs.RecvWR) (bad *verbs.RecvWR, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; wr != nil && q.head != q.tail && uint32(wr.NumSGE) < q.stride/segmentSize; wr = wr.Next {
		scatter(q.take(wr.WRID), wr)
	}
	publish(q.record, ffi.ToBE32(uint32(q.posted)))
	return wr, refusal("ibv_post_srq_recv", wr, q.head == q.tail)
}

func (q *sharedQueue) take(id uint64) []mlx5dv.WQEDataSeg {
	i := q.head
	q.ids[i], q.head = id, q.link(i).NextWQEIndex.Host()
	q.posted++
	return q.segments(i)
}

func (q *sharedQueue) free(i uint16) { q.link(q.tail).NextWQEIndex, q.tail = ffi.ToBE16(i), i }

// retire frees an entry, and returns its ID.
func (q *sharedQueue) retire(i uint16) uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.free(i)
	return q.ids[i]
}

// repost is mlx5_complete_odp_fault: it gives the adapter a request back, which it
// dropped at a page fault. The kernel has yet to read the entry to learn which pages
// are wanted, so it goes to the wait queue, where no post overwrites it.
func (q *sharedQueue) repost(i uint16) {
	q.mu.Lock()
	defer q.mu.Unlock()
	spare := i
	if len(q.waiting) > 0 {
		spare, q.waiting[q.oldest] = q.waiting[q.oldest], i
		q.oldest = (q.oldest + 1) % len(q.waiting)
	}
	q.free(spare)
	copy(q.take(q.ids[i]), q.segments(i))
	publish(q.record, ffi.ToBE32(uint32(q.posted)))
}
