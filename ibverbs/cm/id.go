package cm

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"

	"github.com/genverbs/verbs/ext/rdmacm"
)

// id is a librdmacm identifier that is safe to use beside its Close.
type id struct {
	channel *channel
	// handle is called on the channel's goroutine and must not wait for events.
	handle func(event)

	mu    sync.Mutex
	raw   *rdmacm.CMID // nil once closed
	lease *lease
}

func newID(handle func(event)) (*id, error) {
	c, err := acquireChannel()
	if err != nil {
		return nil, err
	}
	raw, err := rdmacm.CreateID(c.raw, 0, rdmacm.RDMA_PS_TCP)
	if err != nil {
		if c.release() {
			c.close()
		}
		return nil, err
	}
	i := &id{channel: c, handle: handle, raw: raw}
	channels.Lock()
	defer channels.Unlock()
	c.ids[raw] = i
	return i, nil
}

// do calls f with the raw identifier, unless that is gone.
func (i *id) do(f func(*rdmacm.CMID) error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.raw == nil {
		return errClosed
	}
	return f(i.raw)
}

func (i *id) deliver(e event) {
	if e.kind == rdmacm.RDMA_CM_EVENT_DEVICE_REMOVAL {
		_ = i.do(func(raw *rdmacm.CMID) error { return removeDevice(raw.Verbs) })
	}
	i.handle(e)
}

// bind gives the identifier a local address, and returns it with its port.
func (i *id) bind(address netip.AddrPort) (bound netip.AddrPort, err error) {
	sockaddr, err := toSockaddr(address)
	if err != nil {
		return bound, err
	}
	err = i.do(func(raw *rdmacm.CMID) error {
		if address.Addr() == netip.IPv6Unspecified() {
			// Take IPv4 too, whatever the system's default, as package net does.
			off := binary.NativeEndian.AppendUint32(nil, 0)
			if err := rdmacm.SetOption(raw, rdmacm.RDMA_OPTION_ID, rdmacm.RDMA_OPTION_ID_AFONLY, off); err != nil {
				return err
			}
		}
		if err := rdmacm.BindAddr(raw, sockaddr); err != nil {
			return err
		}
		bound = fromSockaddr(rdmacm.GetLocalAddr(raw))
		return nil
	})
	return bound, err
}

// attach leases the identifier's device until close. It returns nil if the
// identifier has no device.
func (i *id) attach(onRemoval func()) (l *lease, err error) {
	err = i.do(func(raw *rdmacm.CMID) (err error) {
		if raw.Verbs != nil {
			l, err = leaseDevice(raw.Verbs, fromSockaddr(rdmacm.GetLocalAddr(raw)).Addr(), onRemoval)
			i.lease = l
		}
		return err
	})
	return l, err
}

// close destroys the identifier. The kernel tells the peer.
func (i *id) close() error {
	i.mu.Lock()
	raw, lease := i.raw, i.lease
	i.raw, i.lease = nil, nil
	i.mu.Unlock()
	if raw == nil {
		return nil
	}
	// First, because it is the identifier that keeps the context open.
	err := lease.release()

	channels.Lock()
	delete(i.channel.ids, raw)
	channels.Unlock()
	err = errors.Join(err, rdmacm.DestroyID(raw))
	if i.channel.release() {
		i.channel.close()
	}
	return err
}
