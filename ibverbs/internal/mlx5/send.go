package mlx5

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
)

// An entry is made of segments, and takes up whole blocks.
const (
	segmentSize = uint32(unsafe.Sizeof(mlx5dv.WQEDataSeg{}))
	blockSize   = mlx5dv.MLX5_SEND_WQE_BB
)

// SendQueue is a QP's send ring.
//
// Posting and polling have different locks. What one leaves in slots for the
// other is ordered by the adapter, which the race detector cannot see.
type SendQueue struct {
	entries unsafe.Pointer
	mask    uint32 // the ring's size in bytes, less one
	blocks  uint32 // how many have been posted
	slots   []sendSlot
	// posted and retired count requests. Polling writes retired.
	posted, retired, depth uint32

	qpn      uint32 // shifted to its place in a control segment
	kind     verbs.QPType
	signals  uint8 // set in every control segment
	fence    uint8 // for the next request
	doorbell doorbell

	plain      bool // the result of takesPlain
	maxSGE     int32
	maxInline  uint32
	hasAtomics bool
	addresses  *addressLayout
}

// sendSlot describes the request whose entry starts at a block.
type sendSlot struct {
	id      uint64
	posted  uint32         // the queue's count, with this request
	meaning verbs.WCOpcode // of a UMR entry
}

// doorbell is how a send queue tells the adapter of new entries.
type doorbell struct {
	record *ffi.BE32
	// register has two halves of size bytes, used in turn. A size of 0 allows
	// single stores only, which need no lock where QPs share a register.
	register     unsafe.Pointer
	offset, size uint32
}

func newSendQueue(rings *mlx5dv.QP, qpn uint32, attr *verbs.QPInitAttrEx) *SendQueue {
	q := &SendQueue{
		entries: rings.SQ.Buf, mask: rings.SQ.WQECnt*blockSize - 1, slots: make([]sendSlot, rings.SQ.WQECnt),
		depth: attr.Cap.MaxSendWR, qpn: qpn << 8, kind: attr.QPType,
		doorbell: doorbell{record: word(rings.DBRec, mlx5dv.MLX5_SND_DBR), register: rings.BF.Reg, size: rings.BF.Size},
		maxSGE:   int32(attr.Cap.MaxSendSGE), maxInline: attr.Cap.MaxInlineData,
	}
	if attr.SQSigAll != 0 {
		q.signals = mlx5dv.MLX5_WQE_CTRL_CQ_UPDATE
	}
	q.plain = q.takesPlain()
	return q
}

func (q *SendQueue) takesPlain() bool {
	return q.fence == 0 && q.kind != verbs.IBV_QPT_UD && q.maxSGE > 0
}

// word returns one word of a doorbell record.
func word(record *ffi.BE32, i int) *ffi.BE32 { return &unsafe.Slice(record, 2)[i] }

// segment returns what is at an offset, which may be past the ring's end.
func segment[T any](q *SendQueue, offset uint32) *T {
	return (*T)(unsafe.Add(q.entries, offset&q.mask))
}

// controlFlags is indexed by a request's fence, signalled and solicited bits.
var controlFlags = func() (table [8]uint8) {
	for flags := range table {
		for bit, control := range map[verbs.SendFlags]uint8{
			verbs.IBV_SEND_FENCE:     mlx5dv.MLX5_WQE_CTRL_FENCE,
			verbs.IBV_SEND_SIGNALED:  mlx5dv.MLX5_WQE_CTRL_CQ_UPDATE,
			verbs.IBV_SEND_SOLICITED: mlx5dv.MLX5_WQE_CTRL_SOLICITED,
		} {
			if verbs.SendFlags(flags)&bit != 0 {
				table[flags] |= control
			}
		}
	}
	return table
}()

// PostSend is mlx5_post_send. Its loop is write for the bulk of all traffic:
// sends and writes of one buffer on a connected QP. Each takes one block, and so
// never wraps. The loop makes no call, so that all it needs stays in registers.
//
//go:norace
func (q *SendQueue) PostSend(wr *verbs.SendWR) (bad *verbs.SendWR, err error) {
	first, full := q.posted, atomic.LoadUint32(&q.retired)+q.depth
	var size uint32
	for ; q.plain && wr != nil && q.posted != full && wr.NumSGE == 1 && wr.SendFlags < verbs.IBV_SEND_INLINE && wr.SGList.Length != 0; wr = wr.Next {
		blocks, posted := q.blocks, q.posted+1
		entry, opcode := segment[plainEntry](q, blocks*blockSize), uint32(mlx5dv.MLX5_OPCODE_SEND)
		if wr.Opcode == verbs.IBV_WR_SEND { //nolint:staticcheck // a switch could not break the loop
			size = 2 * segmentSize
			setData(&entry.data[0], wr.SGList)
		} else if wr.Opcode == verbs.IBV_WR_RDMA_WRITE {
			opcode, size = mlx5dv.MLX5_OPCODE_RDMA_WRITE, 3*segmentSize
			target := (*verbs.SendWRRDMA)(unsafe.Pointer(&wr.WR))
			setRemote((*mlx5dv.WQERAddrSeg)(unsafe.Pointer(&entry.data[0])), target.RemoteAddr, target.RKey)
			setData(&entry.data[1], wr.SGList)
		} else {
			break
		}
		entry.head = ffi.ToBE64(uint64(blocks&0xffff<<8|opcode)<<32 | uint64(q.qpn|size/segmentSize))
		entry.flags = uint64(q.signals|controlFlags[wr.SendFlags&7]) << flagsShift
		slot := &q.slots[int(blocks)&(len(q.slots)-1)]
		slot.id, slot.posted, q.posted, q.blocks = wr.WRID, posted, posted, blocks+1
	}
	if wr != nil {
		wr, size, err = q.writeRest(wr, full, size)
	}
	if q.posted != first {
		q.ringFor(size, q.posted-first == 1)
	}
	return wr, err
}

// ringFor is post_send_db. size is that of the last entry. A lone small one is
// copied to the register, which saves the adapter a read.
func (q *SendQueue) ringFor(size uint32, lone bool) {
	d, whole := &q.doorbell, roundUp(size, blockSize)
	value, register, last := ffi.ToBE32(q.blocks&0xffff), unsafe.Add(d.register, d.offset), (q.blocks*blockSize-whole)&q.mask
	d.offset ^= d.size
	if lone && size > segmentSize && size <= d.size {
		ringBlueFlame(d.record, value, register, q.entries, last, q.mask, whole)
	} else {
		ring(d.record, value, register, *(*uint64)(unsafe.Add(q.entries, last)))
	}
}

// PostOne is PostSend for a lone send, write or read that its caller has checked,
// with no ibv_send_wr between. Its data is sge, which is not empty, or else
// inline. It reports false, and posts nothing, if the request needs PostSend.
//
//go:norace
func (q *SendQueue) PostOne(id uint64, opcode verbs.WROpcode, flags verbs.SendFlags, imm uint32, address uint64, key uint32, sge *verbs.SGE, inline *[]byte) bool {
	blocks, posted := q.blocks, q.posted+1
	if !q.plain || q.posted-atomic.LoadUint32(&q.retired) == q.depth {
		return false
	}
	op, entry, size := &operations[opcode], segment[plainEntry](q, blocks*blockSize), segmentSize
	slot := &q.slots[int(blocks)&(len(q.slots)-1)]
	slot.id, slot.posted, q.posted = id, posted, posted
	entry.flags = uint64(q.signals|controlFlags[flags&7])<<flagsShift | uint64(ffi.ToBE32(imm&op.immMask))<<immShift
	if op.layout == remote {
		setRemote((*mlx5dv.WQERAddrSeg)(unsafe.Pointer(&entry.data[0])), address, key)
		size += segmentSize
	}
	control := uint64(blocks&0xffff<<8|uint32(op.opcode))<<32 | uint64(q.qpn)
	if sge == nil {
		start := blocks*blockSize + size
		size += q.endInline(start, q.copyInline(*inline, start, 0)) - start
	} else {
		setData((*mlx5dv.WQEDataSeg)(unsafe.Add(unsafe.Pointer(entry), size)), sge)
		size += segmentSize
	}
	entry.head, q.blocks = ffi.ToBE64(control|uint64(size/segmentSize)), blocks+roundUp(size, blockSize)/blockSize
	if d := &q.doorbell; size-segmentSize-1 < blockSize-segmentSize && d.size != 0 { // this is ringFor, less a call
		register := unsafe.Add(d.register, d.offset)
		d.offset ^= d.size
		ringBlueFlame(d.record, ffi.ToBE32(q.blocks&0xffff), register, unsafe.Pointer(entry), 0, 0, blockSize)
	} else {
		q.ringFor(size, true)
	}
	return true
}

// writeRest returns the first request that it did not write, and the size of the last entry.
func (q *SendQueue) writeRest(wr *verbs.SendWR, full, size uint32) (*verbs.SendWR, uint32, error) {
	for ; wr != nil; wr = wr.Next {
		errno := syscall.ENOMEM
		if q.posted != full {
			errno = q.check(wr)
		}
		if errno != 0 {
			return wr, size, verbError("ibv_post_send", errno)
		}
		size = q.write(wr)
	}
	return nil, size, nil
}

func verbError(verb string, errno syscall.Errno) error { return ffi.StatusError(verb, int(errno), 0) }

func roundUp(n, unit uint32) uint32 { return (n + unit - 1) &^ (unit - 1) }

// retire frees the request at a block and those before it, and returns its slot.
//
//go:norace
func (q *SendQueue) retire(block uint16) sendSlot {
	slot := q.slots[int(block)&(len(q.slots)-1)]
	release(&q.retired, slot.posted)
	return slot
}

// reset follows the library, which has cleared the doorbell record.
func (q *SendQueue) reset() { q.blocks, q.posted, q.retired = 0, 0, 0 }
