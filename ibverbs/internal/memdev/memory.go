package memdev

import (
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
)

type domain struct {
	raw   verbs.PD
	users int
}

// grant is what a key gives access to.
type grant struct {
	key    uint32
	pd     *domain
	base   uint64
	memory []byte // nil in a window that is not bound
	access verbs.AccessFlags
	window *window
}

type region struct {
	raw verbs.MR
	grant
	windows int
}

// keyTable is indexed by a key's upper 24 bits. Its lowest 8 change when a slot
// is used again, so that an old key does not open new memory.
type keyTable struct {
	grants []*grant
	free   fifo[uint32]
}

func (t *keyTable) add(g *grant) {
	// A window's owner chooses its lowest bits, so the oldest slot is the safest.
	const spare = 64
	if t.free.len() > spare {
		g.key = verbs.IncRKey(t.free.take())
		t.grants[g.key>>8-1] = g
		return
	}
	t.grants = append(t.grants, g)
	g.key = uint32(len(t.grants)) << 8
}

func (t *keyTable) remove(g *grant) {
	t.grants[g.key>>8-1] = nil
	t.free.push(g.key)
}

func (t *keyTable) find(key uint32, pd *domain) *grant {
	if i := key>>8 - 1; i < uint32(len(t.grants)) {
		if g := t.grants[i]; g != nil && g.key == key && g.pd == pd && g.memory != nil {
			return g
		}
	}
	return nil
}

// slice returns nil unless the grant has the access and the whole range.
func (g *grant) slice(addr, length uint64, access verbs.AccessFlags) []byte {
	if g == nil || g.access&access != access {
		return nil
	}
	offset, size := addr-g.base, uint64(len(g.memory))
	if offset > size || length > size-offset {
		return nil
	}
	return g.memory[offset : offset+length]
}

// resolve appends the memory of the first length bytes of a scatter list.
func (t *keyTable) resolve(to [][]byte, pd *domain, sges []verbs.SGE, length uint64, access verbs.AccessFlags) ([][]byte, bool) {
	for _, sge := range sges {
		if length == 0 || sge.Length == 0 {
			continue
		}
		g := t.find(sge.LKey, pd)
		memory := g.slice(sge.Addr, uint64(sge.Length), access)
		if memory == nil || g.window != nil {
			return to, false
		}
		memory = memory[:min(length, uint64(len(memory)))]
		to, length = append(to, memory), length-uint64(len(memory))
	}
	return to, true
}

// copyAll copies between two lists of the same total length.
func copyAll(to, from [][]byte) {
	var room []byte
	for _, data := range from {
		for len(data) > 0 {
			if len(room) == 0 {
				room, to = to[0], to[1:]
			}
			n := copy(room, data)
			room, data = room[n:], data[n:]
		}
	}
}

func (c *context) AllocPD() (*verbs.PD, error) {
	return create(c, AllocPD, func() (*verbs.PD, error) {
		pd := &domain{raw: verbs.PD{Context: &c.raw}}
		c.pds[&pd.raw] = pd
		return &pd.raw, nil
	})
}

func (c *context) DeallocPD(raw *verbs.PD) error {
	return destroy(c, DeallocPD, c.pds, raw, func(pd *domain) error { return inUse(DeallocPD, pd.users, "objects") })
}

// createIn runs a verb that makes an object in a domain.
func createIn[T any](c *context, verb Verb, raw *verbs.PD, build func(*domain) (T, error)) (T, error) {
	return create(c, verb, func() (made T, err error) {
		pd, err := find(verb, c.pds, raw)
		if err != nil {
			return made, err
		}
		if made, err = build(pd); err == nil {
			pd.users++
		}
		return made, err
	})
}

const remoteChanges = verbs.IBV_ACCESS_REMOTE_WRITE | verbs.IBV_ACCESS_REMOTE_ATOMIC

func (c *context) RegMR(raw *verbs.PD, memory []byte, access verbs.AccessFlags) (*verbs.MR, error) {
	return createIn(c, RegMR, raw, func(pd *domain) (*verbs.MR, error) {
		switch {
		case len(memory) == 0:
			return nil, refuse(RegMR, syscall.EINVAL, "the memory is empty")
		case access&remoteChanges != 0 && access&verbs.IBV_ACCESS_LOCAL_WRITE == 0:
			return nil, refuse(RegMR, syscall.EINVAL, "remote writes and atomics need local write access")
		case access&verbs.IBV_ACCESS_ON_DEMAND != 0:
			return nil, refuse(RegMR, syscall.EOPNOTSUPP, "the device has no on-demand paging")
		}
		start := unsafe.Pointer(unsafe.SliceData(memory))
		r := &region{grant: grant{pd: pd, memory: memory, access: access}}
		if access&verbs.IBV_ACCESS_ZERO_BASED == 0 {
			r.base = uint64(uintptr(start))
		}
		c.dev.keys.add(&r.grant)
		r.raw = verbs.MR{Context: &c.raw, PD: raw, Addr: start, Length: uint64(len(memory)), LKey: r.key, RKey: r.key}
		c.mrs[&r.raw] = r
		return &r.raw, nil
	})
}

func (c *context) RegDMABufMR(raw *verbs.PD, _ int32, _, _, _ uint64, _ verbs.AccessFlags) (*verbs.MR, error) {
	return createIn(c, RegDMABufMR, raw, func(*domain) (*verbs.MR, error) {
		return nil, refuse(RegDMABufMR, syscall.EOPNOTSUPP, "the device has no dmabuf regions")
	})
}

func (c *context) DeregMR(raw *verbs.MR) error {
	return destroy(c, DeregMR, c.mrs, raw, func(r *region) error {
		if err := inUse(DeregMR, r.windows, "windows"); err != nil {
			return err
		}
		c.dev.keys.remove(&r.grant)
		r.pd.users--
		return nil
	})
}

// AwaitPlacement has nothing to wait for, since a key's check and the copy are one step here.
func (c *context) AwaitPlacement() error { return nil }
