package ibverbs

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/hostmem"
)

// Alloc registers size bytes of new, zeroed, page-aligned memory outside the Go
// heap. From 2 MiB up it uses huge pages where the host has them.
func (pd *PD) Alloc(size int, access Access) (*MR, error) {
	mr, err := use(&pd.node, func() (*MR, error) { return pd.alloc(size, access) })
	return mr, during("allocate region", err)
}

func (pd *PD) alloc(size int, access Access) (*MR, error) {
	if err := pd.checkRegion(size, access); err != nil {
		return nil, err
	}
	mapping, err := hostmem.Map(size, access&OnDemand != 0)
	if err != nil {
		return nil, err
	}
	mr, err := pd.register(mapping.Bytes[:size:size], access)
	if err != nil {
		mapping.Free()
		return nil, err
	}
	mr.huge, mr.node.release = mapping.Huge, mapping.Free
	return mr, nil
}

// Register registers the caller's own memory, which is pinned and kept from the
// garbage collector until Close. Memory that Go does not manage must stay
// mapped that long.
func (pd *PD) Register(memory []byte, access Access) (*MR, error) {
	mr, err := use(&pd.node, func() (*MR, error) {
		if err := pd.checkRegion(len(memory), access); err != nil {
			return nil, err
		}
		return pd.register(memory[:len(memory):len(memory)], access)
	})
	return mr, during("register region", err)
}

func (pd *PD) register(memory []byte, access Access) (*MR, error) {
	pinner := new(runtime.Pinner)
	pinner.Pin(&memory[0])
	raw, err := verbs.RegMR(pd.raw, memory, verbs.AccessFlags(access.implied()))
	if err != nil {
		pinner.Unpin()
		limit, limited := hostmem.LockLimit()
		if limited && access&OnDemand == 0 && (errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EPERM)) {
			return nil, &MemlockError{Size: len(memory), Limit: limit, Err: err}
		}
		return nil, err
	}
	mr := &MR{addr: uint64(ffi.Address(unsafe.Pointer(&memory[0]))), length: len(memory), bytes: memory}
	pd.adoptRegion(mr, raw, access, pinner.Unpin)
	return mr, nil
}

// RegisterDMABuf registers size bytes of a dmabuf, such as a GPU's memory,
// starting at offset. The descriptor stays the caller's.
func (pd *PD) RegisterDMABuf(fd int, offset uint64, size int, access Access) (*MR, error) {
	mr, err := use(&pd.node, func() (*MR, error) {
		if err := errors.Join(pd.checkRegion(size, access), inRange("the descriptor", fd, math.MaxInt32)); err != nil {
			return nil, err
		}
		// Requests address it by offset, which keeps the alignment that the kernel demands.
		raw, err := verbs.RegDMABufMR(pd.raw, offset, uint64(size), offset, int32(fd), verbs.AccessFlags(access.implied()))
		if err != nil {
			return nil, err
		}
		mr := &MR{addr: offset, length: size}
		pd.adoptRegion(mr, raw, access, func() {})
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
	case access&OnDemand != 0 && d.attr.ODPCaps.GeneralCaps&verbs.IBV_ODP_SUPPORT == 0:
		return fmt.Errorf("on-demand paging on %s: %w", d.name, errors.ErrUnsupported)
	}
	return nil
}

func (pd *PD) adoptRegion(mr *MR, raw *verbs.MR, access Access, unpin func()) {
	mr.pd, mr.raw, mr.lkey, mr.rkey, mr.access = pd, raw, raw.LKey, raw.RKey, access.implied()
	mr.node.link(rankMR, func() error {
		mr.closed.Store(true)
		pd.closures.Add(1)
		err := destroyed(verbs.DeregMR(raw))
		if err == nil || !mr.node.closed { // a device that is being removed gets no second try
			unpin()
		}
		return err
	}, &pd.node)
}

// MemlockError is a registration that the kernel refused, most likely because
// the process may lock no more memory.
type MemlockError struct {
	// Size is what was to be registered, and Limit is RLIMIT_MEMLOCK, in bytes.
	Size  int
	Limit uint64
	Err   error
}

// Error names the limit and the remedy.
func (e *MemlockError) Error() string {
	return fmt.Sprintf("%v: cannot lock %d more bytes with RLIMIT_MEMLOCK at %d bytes; "+
		"raise it with `ulimit -l unlimited`, LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 for a container",
		e.Err, e.Size, e.Limit)
}

// Unwrap returns e.Err.
func (e *MemlockError) Unwrap() error { return e.Err }
