package ibverbs

import (
	"cmp"
	"errors"
	"math"
	"os"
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
// starting at offset. The descriptor stays the caller's. It calls ibv_reg_dmabuf_mr.
func (pd *PD) RegisterDMABuf(fd int, offset uint64, size int, access Access) (*MR, error) {
	return pd.RegisterDMABufAt(fd, offset, size, offset, access)
}

// RegisterDMABufAt is [PD.RegisterDMABuf] for a region whose first byte peers
// know by addr, such as a GPU's virtual address. That must lie as far into a page as offset does.
func (pd *PD) RegisterDMABufAt(fd int, offset uint64, size int, addr uint64, access Access) (*MR, error) {
	mr, err := use(pd, func() (*MR, error) {
		if err := errors.Join(pd.checkRegion(size, access), checkAddress(addr, size), inRange("the descriptor", fd, math.MaxInt32)); err != nil {
			return nil, err
		}
		if page := uint64(os.Getpagesize()); addr%page != offset%page {
			return nil, invalid("the address %#x and the offset %#x differ within a page", addr, offset)
		}
		d, mr := pd.node.device, &MR{addr: addr, length: size}
		fd, release, err := d.keepForSink(fd, access)
		if err != nil {
			return nil, err
		}
		raw, err := mr.register(d, access, func(flags verbs.AccessFlags) (*verbs.MR, error) {
			return d.driver.RegDMABufMR(pd.raw, int32(fd), offset, uint64(size), addr, flags)
		})
		if err != nil {
			release()
			return nil, err
		}
		pd.adoptRegion(mr, raw, access, func() {}, release, nil)
		return mr, nil
	})
	return mr, during("register dmabuf", err)
}

// AdoptMR makes buffers of a region that was registered in this domain through
// package verbs or a vendor's API. access is what it was registered with, and
// addr is the address of its first byte in requests: 0 for device memory and for
// an implicit on-demand region, whose offsets are the process's addresses.
//
// Unless there is an error, the region is the MR's from then on. Close
// deregisters it, since nothing else keeps the device from the memory. The memory
// stays the caller's, to keep in place while it is in use, and [MR.Bytes] is nil.
func (pd *PD) AdoptMR(raw *verbs.MR, addr uint64, access Access) (*MR, error) {
	mr, err := use(pd, func() (*MR, error) {
		d := pd.node.device
		d.adopting.Lock()
		defer d.adopting.Unlock()
		switch {
		case raw == nil || !pd.is(raw.PD):
			return nil, invalid("the region was not registered in this PD")
		case lookUp(d, d.mrs, raw) != nil:
			return nil, invalid("the region is already in use by this package")
		}
		mr := &MR{addr: addr, length: int(min(raw.Length, math.MaxInt))}
		if err := cmp.Or(pd.checkRegion(mr.length, access), checkAddress(addr, mr.length)); err != nil {
			return nil, err
		}
		if d.sinkAccess(access) != access {
			mr.sink = &readSink{register: func() (*verbs.MR, error) { return nil, invalid("an adopted region needs RemoteWrite for that") }}
		}
		pd.adoptRegion(mr, raw, access, func() {}, nil, nil)
		return mr, nil
	})
	return mr, during("adopt region", err)
}

func checkAddress(addr uint64, size int) error {
	if size > 0 && addr+uint64(size-1) < addr {
		return invalid("%d bytes at %#x pass the end of memory", size, addr)
	}
	return nil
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
	d := pd.node.device
	// The kernel faults an on-demand region in from the process's own pages, and no dmabuf can be one.
	if mr.bytes != nil || access&OnDemand != 0 && mr.addr == uint64(ffi.Address(raw.Addr)) {
		mr.access |= addressable
	}
	register(d, d.mrs, raw, mr)
	destroy := func() error {
		mr.closed.Store(true)
		pd.closures.Add(1)
		pd.stopUsersOf(mr)
		unregister(d, d.mrs, raw)
		err := mr.sink.close(d)
		if err == nil {
			err = d.destroyed(d.driver.DeregMR(raw))
			pd.awaitPeersOf(mr)
		}
		if err == nil || !mr.node.Closed() { // a device that is being removed gets no second try
			unpin()
		}
		return err
	}
	mr.node.link(lifetime.Spec{Rank: rankMR, Destroy: destroy, Release: free}, append([]object{pd}, parents...)...)
}
