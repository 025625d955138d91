package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Buffer is a range of a region, for a request to use. The zero Buffer is empty
// and needs no region.
type Buffer struct {
	mr     *MR
	offset int
	length int // negative for a range that was out of bounds
	// loan has the number of its loan from a Pool in its high half, and its index in the low one. It is 0 for any other buffer.
	loan uint64
}

// Slice returns the bytes from and up to two offsets, as b[from:to] would. A
// range that is out of bounds gives a Buffer that is refused with [ErrRange].
func (b Buffer) Slice(from, to int) Buffer {
	if from < 0 || from > to || to > b.length {
		b.length = -1
	} else {
		b.offset, b.length = b.offset+from, to-from
	}
	return b
}

// Len returns the buffer's size in bytes.
func (b Buffer) Len() int { return max(b.length, 0) }

// Bytes returns the buffer's memory. It is nil where [MR.Bytes] is, and for a
// range that is out of bounds.
func (b Buffer) Bytes() []byte {
	if b.mr == nil || b.mr.bytes == nil || b.length < 0 {
		return nil
	}
	return b.mr.bytes[b.offset:][:b.length:b.length]
}

// Remote returns what a peer needs to reach the buffer. Its key opens the whole
// region: use an [MW] to hold a peer to a range.
func (b Buffer) Remote() Remote {
	if b.mr == nil || b.length < 0 {
		return Remote{}
	}
	return Remote{Addr: b.addr(), Key: b.mr.rkey, Len: uint64(b.length)}
}

func (b *Buffer) addr() uint64 { return b.mr.addr + uint64(b.offset) }

// longestBuffer is what a scatter entry can express on every device.
const longestBuffer = 1<<31 - 1

func (b *Buffer) describe(sge *verbs.SGE) {
	sge.Addr, sge.Length, sge.LKey = b.addr(), uint32(b.length), b.mr.lkey
}

func (b *Buffer) use() (use queue.Use) {
	if use.Key = b.mr.lkey; b.loan != 0 {
		use.Loan = &b.mr.loans[uint32(b.loan)]
	}
	return use
}

func (b *Buffer) isPools() bool { return b.mr != nil && b.mr.loans != nil }

// useFlag returns the flag for the entry of a request whose only buffer is b.
func (b *Buffer) useFlag() queue.Flags {
	if b.mr.loans != nil {
		return queue.HasUses
	}
	return 0
}

// serves is check for a buffer that is not empty, small enough to be inlined.
func (b *Buffer) serves(pd *PD, need Access) bool {
	return b.mr.pd == pd && need&^b.mr.access == 0 && !b.mr.closed.Load()
}

// check reports why a buffer cannot be used in pd with the given rights.
func (b *Buffer) check(pd *PD, need Access) error {
	switch {
	case b.mr != nil && b.mr.pd == nil:
		return notMade("buffer's MR")
	case b.length < 0:
		return errBadSlice
	case b.mr == nil:
	case b.mr.closed.Load():
		return during("a buffer's region", ErrClosed)
	case b.mr.pd != pd:
		return invalid("a buffer's region belongs to another PD")
	case need&^b.mr.access&addressable != 0 && need&LocalWrite != 0:
		return pd.node.device.copyRefusal()
	case need&^b.mr.access&addressable != 0:
		return fmt.Errorf("a raw packet in a dmabuf or an adopted region: %w: the provider would copy its header from a wrong address", errors.ErrUnsupported)
	case need&^b.mr.access&pinned != 0:
		return fmt.Errorf("a buffer that is OnDemand: %w: the device cannot fault pages in for this operation and type of QP", errors.ErrUnsupported)
	case need&^b.mr.access != 0:
		return invalid("a buffer's region lacks %v", need&^b.mr.access)
	}
	return nil
}

var errBadSlice = during("a buffer was sliced", ErrRange)

var (
	errCopiesSmall = fmt.Errorf("filling a dmabuf or an adopted region by a receive, a read or an atomic: %w: "+
		"the provider would copy a small one to a wrong address", errors.ErrUnsupported)
	errScattersToCQE = fmt.Errorf("%w; use CreateQP, or create the adopted QP with "+
		"MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE and set QPConfig.NoScatterToCQE", errCopiesSmall)
)

// copyRefusal is why a queue that needs addressable buffers cannot fill another.
func (d *Device) copyRefusal() error {
	if d.quirks.CopiesSmallReceives {
		return errCopiesSmall
	}
	return errScattersToCQE
}
