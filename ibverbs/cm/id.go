package cm

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// lingerLimit is beyond the time for which the kernel resends a disconnect request.
const lingerLimit = 2 * time.Minute

// id is an identifier of the driver that is safe to use beside its Close.
type id struct {
	host    *host
	packets bool // it is in the port space of datagrams
	request bool // it came from a listener
	// destroying makes a second destroy wait until the port is free.
	destroying sync.Mutex

	mu    sync.Mutex
	raw   driver.ID // nil unless open
	lease *lease
	port  uint16 // that it holds: a request's identifier holds none
	// asked means that a disconnect request was sent, and over that the kernel
	// has ended the connection. Destroying the identifier between the two would
	// stop the resending, so it lingers.
	asked, over bool
	linger      *time.Timer
}

// open makes a new identifier. handle must not wait for events.
func (i *id) open(handle func(driver.ConnEvent)) (err error) {
	i.mu.Lock() // the driver's failure can reach handle at once
	defer i.mu.Unlock()
	create := i.host.manager.NewID
	if i.packets {
		manager, ok := i.host.manager.(driver.PacketManager)
		if !ok {
			return fmt.Errorf("%w: the host's connection manager has no datagrams", errors.ErrUnsupported)
		}
		create = manager.NewPacketID
	}
	raw, err := create(i.handler(handle))
	if err == nil {
		i.raw = raw
	}
	return err
}

// adopt takes the identifier of a request.
func (i *id) adopt(raw driver.ID, handle func(driver.ConnEvent)) {
	i.raw, i.request = raw, true
	raw.SetHandler(i.handler(handle))
}

func (i *id) handler(handle func(driver.ConnEvent)) func(driver.ConnEvent) {
	return func(e driver.ConnEvent) {
		if e.Kind == driver.DeviceRemoved {
			_ = i.do(func(raw driver.ID) error { return i.host.remove(raw.Route().Context) })
		}
		over := e.Kind == driver.Disconnected || e.Kind == driver.Rejected || e.Kind == driver.DeviceRemoved || e.Kind == driver.Failed
		i.mu.Lock()
		i.over = i.over || over
		closed := i.linger != nil
		i.mu.Unlock()
		if !closed {
			handle(e)
		} else if over {
			_ = i.destroy() // nobody is left to tell
		}
	}
}

// do calls f with the driver's identifier, unless that is gone.
func (i *id) do(f func(driver.ID) error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.raw == nil {
		return errClosed
	}
	return f(i.raw)
}

// bind gives the identifier a local address.
func (i *id) bind(address netip.AddrPort) (route driver.Route, err error) {
	err = i.do(func(raw driver.ID) (err error) {
		if err = raw.Bind(address); err == nil {
			route = raw.Route()
		}
		return err
	})
	return route, err
}

// bindToListen is bind for an address that the user chose.
func (i *id) bindToListen(address netip.AddrPort) error {
	_, err := i.bind(address)
	if isAny(err, syscall.ENODEV, syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT) {
		return fmt.Errorf("%w has this address: %w", ibverbs.ErrNoDevice, err)
	}
	return err
}

func (i *id) setTrafficClass(class uint8) error {
	if class == 0 {
		return nil
	}
	return i.do(func(raw driver.ID) error { return raw.SetTrafficClass(class) })
}

// attach leases the identifier's device until close. The lease is nil if the
// identifier has no device.
func (i *id) attach(onRemoval func()) (route driver.Route, l *lease, err error) {
	err = i.do(func(raw driver.ID) (err error) {
		if route = raw.Route(); route.Context != nil {
			l, err = i.host.lease(route.Context, route.Local.Addr(), onRemoval)
			i.lease = l
		}
		if !i.request {
			i.port = route.Local.Port()
		}
		return err
	})
	return route, l, err
}

// pending returns nil, or what to wait for so that closing does not block.
func (i *id) pending() (answered <-chan struct{}) {
	_ = i.do(func(raw driver.ID) error {
		if slow, ok := raw.(driver.SlowID); ok {
			answered = slow.Pending()
		}
		return nil
	})
	return answered
}

// socket is [driver.SocketID.Socket], and returns nothing for another kind of identifier.
func (i *id) socket() (read func() (driver.Traffic, error), err error) {
	err = i.do(func(raw driver.ID) (err error) {
		if socket, ok := raw.(driver.SocketID); ok {
			read, err = socket.Socket()
		}
		return err
	})
	return read, err
}

// disconnect tells the peer, or answers its notice. With resent set, the kernel
// goes on telling it until it answers. It refuses only when there is nobody to tell.
func (i *id) disconnect(resent bool) {
	_ = i.do(func(raw driver.ID) error {
		err := raw.Disconnect()
		i.asked = i.asked || resent && err == nil
		return err
	})
}

// detach undoes attach.
func (i *id) detach() error {
	i.mu.Lock()
	lease := i.lease
	i.lease = nil
	i.mu.Unlock()
	return lease.release()
}

// close gives up the identifier, at once unless it must linger. The kernel tells the peer.
func (i *id) close() error {
	err := i.detach() // first, because it is the identifier that keeps the context open
	i.mu.Lock()
	if i.raw != nil && i.asked && !i.over {
		defer i.mu.Unlock()
		i.linger = time.AfterFunc(lingerLimit, func() { _ = i.destroy() })
		i.host.lingering.add(i, i.port)
		return err
	}
	i.mu.Unlock()
	return errors.Join(err, i.destroy())
}

func (i *id) destroy() error {
	i.destroying.Lock()
	defer i.destroying.Unlock()
	i.mu.Lock()
	raw := i.raw
	if i.raw = nil; i.linger != nil {
		i.linger.Stop()
		defer i.host.lingering.remove(i)
	}
	i.mu.Unlock()
	if raw == nil {
		return nil
	}
	return raw.Close()
}

// lingerers are the identifiers that linger, with their ports.
type lingerers struct {
	mu    sync.Mutex
	ports map[*id]uint16
}

func (l *lingerers) add(i *id, port uint16) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ports == nil {
		l.ports = make(map[*id]uint16)
	}
	l.ports[i] = port
}

func (l *lingerers) remove(i *id) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.ports, i)
}

// evict frees a port that the user asks for by its number.
func (l *lingerers) evict(port uint16) {
	if port == 0 {
		return
	}
	l.mu.Lock()
	holders := maps.Clone(l.ports)
	l.mu.Unlock()
	for i, held := range holders {
		if held == port {
			_ = i.destroy() // binding fails in turn
		}
	}
}
