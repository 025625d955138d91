package mlx5

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
)

// RecvQueue is a QP's own receive ring. Its ids are shared as a SendQueue's slots are.
type RecvQueue struct {
	entries unsafe.Pointer
	record  *ffi.BE32
	ids     []uint64
	stride  uint32
	// posted and retired count requests. Polling writes retired.
	posted, retired uint32
}

func newRecvQueue(rings *mlx5dv.QP) *RecvQueue {
	return &RecvQueue{
		entries: rings.RQ.Buf, record: word(rings.DBRec, mlx5dv.MLX5_RCV_DBR),
		ids: make([]uint64, rings.RQ.WQECnt), stride: rings.RQ.Stride,
	}
}

// PostRecv is mlx5_post_recv.
//
//go:norace
func (q *RecvQueue) PostRecv(wr *verbs.RecvWR) (bad *verbs.RecvWR, err error) {
	ids, room := q.ids, q.stride/segmentSize
	posted, full := q.posted, atomic.LoadUint32(&q.retired)+uint32(len(ids))
	for ; wr != nil && posted != full && uint32(wr.NumSGE) <= room; wr = wr.Next {
		i := posted & uint32(len(ids)-1)
		if entry := (*mlx5dv.WQEDataSeg)(unsafe.Add(q.entries, i*q.stride)); room == 1 && wr.NumSGE == 1 && wr.SGList.Length != 0 {
			setData(entry, wr.SGList)
		} else {
			scatter(unsafe.Slice(entry, room), wr)
		}
		ids[i] = wr.WRID
		posted++
	}
	if posted != q.posted {
		q.posted = posted
		publish(q.record, ffi.ToBE32(posted&0xffff))
	}
	return wr, refusal("ibv_post_recv", wr, posted == full)
}

// PostOne is [SendQueue.PostOne] for a receive.
//
//go:norace
func (q *RecvQueue) PostOne(id uint64, sge *verbs.SGE) bool {
	if q.stride != segmentSize || q.posted-atomic.LoadUint32(&q.retired) == uint32(len(q.ids)) {
		return false
	}
	i := q.posted & uint32(len(q.ids)-1)
	setData((*mlx5dv.WQEDataSeg)(unsafe.Add(q.entries, i*segmentSize)), sge)
	q.ids[i] = id
	q.posted++
	publish(q.record, ffi.ToBE32(q.posted&0xffff))
	return true
}

func refusal(verb string, bad *verbs.RecvWR, full bool) error {
	if bad == nil {
		return nil
	}
	return recvError(verb, full)
}

func recvError(verb string, full bool) error {
	if full {
		return verbError(verb, syscall.ENOMEM)
	}
	return verbError(verb, syscall.EINVAL)
}

// scatter writes a request's buffers, and after them a mark if there is room.
func scatter(entry []mlx5dv.WQEDataSeg, wr *verbs.RecvWR) {
	for _, sge := range unsafe.Slice(wr.SGList, wr.NumSGE) {
		if sge.Length != 0 {
			setData(&entry[0], &sge)
			entry = entry[1:]
		}
	}
	if len(entry) > 0 {
		entry[0] = mlx5dv.WQEDataSeg{LKey: ffi.ToBE32(mlx5dv.MLX5_INVALID_LKEY)}
	}
}

// retire frees the oldest request, and returns its ID.
//
//go:norace
func (q *RecvQueue) retire() uint64 {
	id := q.ids[int(q.retired)&(len(q.ids)-1)]
	release(&q.retired, q.retired+1)
	return id
}

func (q *RecvQueue) reset() { q.posted, q.retired = 0, 0 }
