package mlx5

import (
	"math"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
)

// operation is what sets an opcode's entry apart.
type operation struct {
	opcode  uint8
	layout  layout
	types   uint8  // a bit for each QP type that has it
	immMask uint32 // every bit if it carries an immediate value
}

// layout is what follows the control segment.
type layout uint8

const (
	message layout = iota
	remote
	atomics
	window
)

const (
	rc = 1 << verbs.IBV_QPT_RC
	uc = 1 << verbs.IBV_QPT_UC
	ud = 1 << verbs.IBV_QPT_UD
)

var operations = [...]operation{
	verbs.IBV_WR_SEND:                 {mlx5dv.MLX5_OPCODE_SEND, message, rc | uc | ud, 0},
	verbs.IBV_WR_SEND_WITH_IMM:        {mlx5dv.MLX5_OPCODE_SEND_IMM, message, rc | uc | ud, math.MaxUint32},
	verbs.IBV_WR_SEND_WITH_INV:        {mlx5dv.MLX5_OPCODE_SEND_INVAL, message, rc | uc, 0},
	verbs.IBV_WR_RDMA_WRITE:           {mlx5dv.MLX5_OPCODE_RDMA_WRITE, remote, rc | uc, 0},
	verbs.IBV_WR_RDMA_WRITE_WITH_IMM:  {mlx5dv.MLX5_OPCODE_RDMA_WRITE_IMM, remote, rc | uc, math.MaxUint32},
	verbs.IBV_WR_RDMA_READ:            {mlx5dv.MLX5_OPCODE_RDMA_READ, remote, rc, 0},
	verbs.IBV_WR_ATOMIC_CMP_AND_SWP:   {mlx5dv.MLX5_OPCODE_ATOMIC_CS, atomics, rc, 0},
	verbs.IBV_WR_ATOMIC_FETCH_AND_ADD: {mlx5dv.MLX5_OPCODE_ATOMIC_FA, atomics, rc, 0},
	verbs.IBV_WR_BIND_MW:              {mlx5dv.MLX5_OPCODE_UMR, window, rc | uc, 0},
	verbs.IBV_WR_LOCAL_INV:            {mlx5dv.MLX5_OPCODE_UMR, window, rc | uc, 0},
}

// check returns why a request cannot be posted, or 0.
func (q *SendQueue) check(wr *verbs.SendWR) syscall.Errno {
	if uint(wr.Opcode) >= uint(len(operations)) || operations[wr.Opcode].types>>q.kind&1 == 0 {
		return syscall.EINVAL
	}
	layout := operations[wr.Opcode].layout
	switch {
	case uint32(wr.NumSGE) > uint32(q.maxSGE):
		return syscall.ENOMEM
	case layout == atomics && !q.hasAtomics, wr.Opcode == verbs.IBV_WR_BIND_MW && wr.BindMW().BindInfo.Length > longestWindow:
		return syscall.EOPNOTSUPP
	case wr.SendFlags&verbs.IBV_SEND_INLINE == 0:
		return 0
	}
	var length uint64
	for _, sge := range unsafe.Slice(wr.SGList, wr.NumSGE) {
		length += uint64(sge.Length)
	}
	if length > uint64(q.maxInline) {
		return syscall.ENOMEM
	}
	return 0
}

// write adds any request that has passed check, and returns its size in bytes.
func (q *SendQueue) write(wr *verbs.SendWR) (size uint32) {
	op, slot, start := operations[wr.Opcode], sendSlot{id: wr.WRID}, q.blocks*blockSize
	control := mlx5dv.WQECtrlSeg{FMCESE: q.signals | controlFlags[wr.SendFlags&7]}
	if wr.SendFlags&verbs.IBV_SEND_FENCE == 0 {
		control.FMCESE |= q.fence
	}
	q.fence = 0
	switch wr.Opcode {
	case verbs.IBV_WR_SEND_WITH_IMM, verbs.IBV_WR_RDMA_WRITE_WITH_IMM:
		control.Imm = wr.ImmData()
	case verbs.IBV_WR_SEND_WITH_INV:
		control.Imm = ffi.ToBE32(wr.InvalidateRKey())
	case verbs.IBV_WR_LOCAL_INV:
		control.Imm, slot.meaning = ffi.ToBE32(wr.InvalidateRKey()), verbs.IBV_WC_LOCAL_INV
	case verbs.IBV_WR_BIND_MW:
		control.Imm, slot.meaning = ffi.ToBE32(wr.BindMW().MW.RKey), verbs.IBV_WC_BIND_MW
	}

	at := q.writeTarget(wr, op.layout, start+segmentSize)
	if sges := unsafe.Slice(wr.SGList, wr.NumSGE); wr.SendFlags&verbs.IBV_SEND_INLINE != 0 {
		at = q.writeInline(sges, at)
	} else {
		at = q.writePointers(sges, op.layout, at)
	}
	size = at - start
	control.OpModIdxOpcode = ffi.ToBE32(q.blocks&0xffff<<8 | uint32(op.opcode))
	control.QPNDS = ffi.ToBE32(q.qpn | size/segmentSize)
	*segment[mlx5dv.WQECtrlSeg](q, start) = control
	q.record(slot, size)
	q.plain = q.takesPlain()
	return size
}

//go:norace
func (q *SendQueue) record(slot sendSlot, size uint32) {
	q.posted++
	slot.posted = q.posted
	q.slots[int(q.blocks)&(len(q.slots)-1)] = slot
	q.blocks += roundUp(size, blockSize) / blockSize
}

// writeTarget and the functions like it return the offset after what they wrote.
func (q *SendQueue) writeTarget(wr *verbs.SendWR, layout layout, at uint32) uint32 {
	switch {
	case layout == remote:
		target := wr.WR.RDMA()
		setRemote(segment[mlx5dv.WQERAddrSeg](q, at), target.RemoteAddr, target.RKey)
		return at + segmentSize
	case layout == atomics:
		target := wr.WR.Atomic()
		setRemote(segment[mlx5dv.WQERAddrSeg](q, at), target.RemoteAddr, target.RKey)
		if operands := segment[mlx5dv.WQEAtomicSeg](q, at+segmentSize); wr.Opcode == verbs.IBV_WR_ATOMIC_CMP_AND_SWP {
			operands.SwapAdd, operands.Compare = ffi.ToBE64(target.Swap), ffi.ToBE64(target.CompareAdd)
		} else {
			operands.SwapAdd = ffi.ToBE64(target.CompareAdd)
		}
		return at + 2*segmentSize
	case layout == window:
		q.fence = mlx5dv.MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE
		return q.writeWindow(wr, at)
	case q.kind == verbs.IBV_QPT_UD:
		target, address := wr.WR.UD(), segment[mlx5dv.WQEAV](q, at)
		*address = *q.addresses.vector(target.AH)
		address.DQPDCT = ffi.ToBE32(target.RemoteQPN | mlx5dv.MLX5_EXTENDED_UD_AV)
		*(*ffi.BE32)(unsafe.Pointer(&address.Key)) = ffi.ToBE32(target.RemoteQKey)
		return at + uint32(unsafe.Sizeof(*address))
	}
	return at
}

// writePointers leaves out empty buffers, since to the adapter a length of 0 is 2 GiB.
func (q *SendQueue) writePointers(sges []verbs.SGE, layout layout, at uint32) uint32 {
	for _, sge := range sges {
		if sge.Length == 0 {
			continue
		}
		if layout == atomics {
			sge.Length = 8
		}
		setData(segment[mlx5dv.WQEDataSeg](q, at), &sge)
		at += segmentSize
	}
	return at
}

const inlineHeader = uint32(unsafe.Sizeof(mlx5dv.WQEInlDataSeg{}))

func (q *SendQueue) writeInline(sges []verbs.SGE, start uint32) uint32 {
	var length uint32
	for i := range sges {
		length = q.copyInline(unsafe.Slice(*(**byte)(unsafe.Pointer(&sges[i].Addr)), sges[i].Length), start, length)
	}
	return q.endInline(start, length)
}

// copyInline adds data to an inline segment that has so many bytes, and returns how many it then has.
func (q *SendQueue) copyInline(data []byte, start, length uint32) uint32 {
	entries := unsafe.Slice((*byte)(q.entries), q.mask+1)
	if n := copy(entries[(start+inlineHeader+length)&q.mask:], data); n < len(data) {
		copy(entries, data[n:])
	}
	return length + uint32(len(data))
}

func (q *SendQueue) endInline(start, length uint32) uint32 {
	if length == 0 {
		return start
	}
	*segment[ffi.BE32](q, start) = ffi.ToBE32(length | mlx5dv.MLX5_INLINE_SEG)
	return start + roundUp(inlineHeader+length, segmentSize)
}

// plainEntry has its control segment as two words. The doorbell reads whole
// words back, and would wait for any that were stored in parts.
type plainEntry struct {
	head  ffi.BE64 // OpModIdxOpcode and QPNDS
	flags uint64
	data  [2]mlx5dv.WQEDataSeg
}

const (
	flagsShift = 8 * (unsafe.Offsetof(mlx5dv.WQECtrlSeg{}.FMCESE) - 8)
	immShift   = 8 * (unsafe.Offsetof(mlx5dv.WQECtrlSeg{}.Imm) - 8)
)

func setData(segment *mlx5dv.WQEDataSeg, sge *verbs.SGE) {
	*(*ffi.BE64)(unsafe.Pointer(&segment.ByteCount)) = ffi.ToBE64(uint64(sge.Length)<<32 | uint64(sge.LKey))
	segment.Addr = ffi.ToBE64(sge.Addr)
}

func setRemote(segment *mlx5dv.WQERAddrSeg, address uint64, key uint32) {
	segment.RAddr = ffi.ToBE64(address)
	*(*ffi.BE64)(unsafe.Pointer(&segment.RKey)) = ffi.ToBE64(uint64(key) << 32)
}
