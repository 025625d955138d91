package ibverbs

import (
	"errors"
	"math"
	"runtime"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
)

// Alloc registers size bytes of new, zeroed, page-aligned memory outside the Go
// heap. From 2 MiB up it uses huge pages where the host has them and allows
// it, and otherwise small ones.
func (pd *PD) Alloc(size int, access Access) (*MR, error) {
	mr, err := use(pd, func() (*MR, error) { return pd.alloc(size, access) })
	return mr, during("allocate region", err)
}

// alloc makes a region that also closes with parents.
func (pd *PD) alloc(size int, access Access, parents ...object) (*MR, error) {
	if err := pd.checkRegion(size, access); err != nil {
		return nil, err
	}
	pages := hostmem.Reserved
	if access&OnDemand != 0 {
		pages = hostmem.Sparse
	}
	for ; ; pages = hostmem.Ordinary {
		mapping, err := hostmem.Map(size, pages)
		if err != nil {
			return nil, err
		}
		mr, err := pd.register(mapping.Bytes[:size:size], access, mapping.Free, parents...)
		if err == nil {
			mr.huge = mapping.Huge
			return mr, nil
		}
		// Fork protection refuses part of a huge page, and a cgroup may refuse any.
		if mapping.Free(); !mapping.Huge {
			return nil, err
		}
	}
}

// Register registers the caller's own memory, which is pinned and kept from the
// garbage collector until Close. Memory from [PD.Alloc], of any device, is kept
// that long too, and other memory that Go does not manage must stay mapped.
// Memory that the kernel will not pin gives [ErrCannotPin].
//
// With fork protection on (RDMAV_FORK_SAFE, or verbs.ForkInit), a child of
// fork(2) lacks every page that the memory touches, and so whatever else lies in
// those pages. Memory from [PD.Alloc] shares its pages with nothing.
func (pd *PD) Register(memory []byte, access Access) (*MR, error) {
	mr, err := use(pd, func() (*MR, error) {
		if err := pd.checkRegion(len(memory), access); err != nil {
			return nil, err
		}
		release := hostmem.Retain(memory)
		mr, err := pd.register(memory[:len(memory):len(memory)], access, release)
		if err != nil {
			release()
		}
		return mr, err
	})
	return mr, during("register region", err)
}

func (pd *PD) register(memory []byte, access Access, free func(), parents ...object) (*MR, error) {
	pinner := new(runtime.Pinner)
	pinner.Pin(&memory[0])
	d, mr := pd.node.device, &MR{addr: uint64(ffi.Address(unsafe.Pointer(&memory[0]))), length: len(memory), bytes: memory}
	raw, err := mr.register(d, access, func(flags verbs.AccessFlags) (*verbs.MR, error) { return d.driver.RegMR(pd.raw, memory, flags) })
	if err != nil {
		pinner.Unpin()
		return nil, pd.node.device.explainRegistration(memory, access, err)
	}
	pd.adoptRegion(mr, raw, access, pinner.Unpin, free, parents)
	return mr, nil
}

// RegisterDMABuf registers size bytes of a dmabuf, such as a GPU's memory,
// starting at offset. The descriptor stays the caller's.
func (pd *PD) RegisterDMABuf(fd int, offset uint64, size int, access Access) (*MR, error) {
	mr, err := use(pd, func() (*MR, error) {
		if err := errors.Join(pd.checkRegion(size, access), inRange("the descriptor", fd, math.MaxInt32)); err != nil {
			return nil, err
		}
		d, mr := pd.node.device, &MR{addr: offset, length: size}
		fd, release, err := d.keepForSink(fd, access)
		if err != nil {
			return nil, err
		}
		raw, err := mr.register(d, access, func(flags verbs.AccessFlags) (*verbs.MR, error) {
			return d.driver.RegDMABufMR(pd.raw, int32(fd), offset, uint64(size), flags)
		})
		if err != nil {
			release()
			return nil, err
		}
		pd.adoptRegion(mr, raw, access, func() {}, release, nil)
		if d.quirks.CopiesSmallReceives { // see Buffer.check
			mr.access &^= LocalWrite
		}
		return mr, nil
	})
	return mr, during("register dmabuf", err)
}

func (pd *PD) checkRegion(size int, access Access) error {
	switch d := pd.node.device; {
	case size <= 0:
		return invalid("the size is %d", size)
	case access&^knownAccess != 0:
		return invalid("unknown access %v", access&^knownAccess)
	case access&OnDemand != 0:
		return d.Supports(FeatureOnDemand)
	}
	return nil
}

func (pd *PD) adoptRegion(mr *MR, raw *verbs.MR, access Access, unpin, free func(), parents []object) {
	mr.pd, mr.raw, mr.lkey, mr.rkey, mr.access = pd, raw, raw.LKey, raw.RKey, access.implied()
	if access&OnDemand == 0 {
		mr.access |= pinned
	}
	destroy := func() error {
		mr.closed.Store(true)
		pd.closures.Add(1)
		pd.stopUsersOf(mr)
		d := pd.node.device
		err := mr.sink.close(d)
		if err == nil {
			err = d.destroyed(d.driver.DeregMR(raw))
		}
		if err == nil || !mr.node.Closed() { // a device that is being removed gets no second try
			unpin()
		}
		return err
	}
	mr.node.link(lifetime.Spec{Rank: rankMR, Destroy: destroy, Release: free}, append([]object{pd}, parents...)...)
}
