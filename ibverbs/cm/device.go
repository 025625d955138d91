package cm

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// drainLimit is how long a device that is being removed gets to flush its queues.
const drainLimit = 5 * time.Second

// device is a context that the connection manager opened. It is valid while an
// identifier is bound to it, so every lease must be backed by one: its own, or
// the watch. It stays open after its last lease, for what the user has made on it.
type device struct {
	host    *host
	context *verbs.Context
	driver  driver.Device
	safe    *ibverbs.Device
	iWARP   bool
	removed atomic.Bool
	retire  func() error // runs once

	// Guarded by the host.
	leases map[*lease]struct{}
	// watch hears of the device's removal, which wildcard listeners and
	// unanswered requests do not. If none could be bound, the first connection
	// to close leaves its own.
	watch *id
}

// lease keeps a device's [ibverbs.Device] open.
type lease struct {
	*device
	onRemoval func() // must not release a lease
}

// lease takes a context and one of its addresses.
func (h *host) lease(context *verbs.Context, local netip.Addr, onRemoval func()) (*lease, error) {
	h.mu.Lock()
	d, known := h.devices[context]
	if !known {
		var err error
		if d, err = h.openDevice(context); err != nil {
			h.mu.Unlock()
			return nil, err
		}
		h.devices[context] = d
	}
	l := d.add(onRemoval)
	h.mu.Unlock()
	if l == nil {
		return nil, ErrDeviceRemoved
	}
	if !known {
		d.startWatch(local)
	}
	return l, nil
}

func (h *host) openDevice(context *verbs.Context) (d *device, err error) {
	d = &device{host: h, context: context, leases: make(map[*lease]struct{})}
	if d.driver, err = h.manager.Wrap(context); err != nil {
		return nil, err
	}
	if d.safe, err = hooks.Borrow(d.driver); err != nil {
		return nil, err
	}
	d.iWARP = d.driver.Transport() == verbs.IBV_TRANSPORT_IWARP
	d.retire = sync.OnceValue(d.teardown)
	return d, nil
}

// add needs the host's lock, and returns nil for a removed device.
func (d *device) add(onRemoval func()) *lease {
	if d.removed.Load() {
		return nil
	}
	l := &lease{device: d, onRemoval: onRemoval}
	d.leases[l] = struct{}{}
	return l
}

func (d *device) startWatch(local netip.Addr) {
	watch := &id{host: d.host}
	if !local.IsValid() || watch.open(func(driver.ConnEvent) {}) != nil {
		return
	}
	// Two devices can have one address, and a loopback address has none.
	if route, _ := watch.bind(netip.AddrPortFrom(local, 0)); route.Context != d.context {
		_ = watch.close()
		return
	}
	if !d.setWatch(watch) {
		_ = watch.close()
	}
}

// extend returns another lease, which needs no identifier of its own, or nil
// if the device cannot give one.
func (l *lease) extend(onRemoval func()) *lease {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	if l.watch == nil {
		return nil
	}
	return l.add(onRemoval)
}

// setWatch gives the device an identifier to close, unless it has one.
func (d *device) setWatch(i *id) bool {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	if d.watch != nil {
		return false
	}
	d.watch = i
	return true
}

// release ends a lease, which may be nil.
func (l *lease) release() error {
	if l == nil {
		return nil
	}
	l.host.mu.Lock()
	delete(l.leases, l)
	l.host.mu.Unlock()
	return l.closeIfUnused()
}

// closeIfUnused closes a device that has no lease and no object of the user's.
// A removed one gives up its context at once, and keeps only those objects' memory.
func (d *device) closeIfUnused() (err error) {
	h := d.host
	h.mu.Lock()
	removed := d.removed.Load()
	if removed {
		// The teardown uses the context, and holds no lease of its own.
		h.mu.Unlock()
		err = d.retire()
		h.mu.Lock()
	}
	var watch *id
	if len(d.leases) == 0 {
		returned, closeErr := hooks.Return(d.safe, func() { _ = d.closeIfUnused() }) // nobody is left to tell
		if err = errors.Join(err, closeErr); (returned || removed) && h.devices[d.context] == d {
			delete(h.devices, d.context)
			watch = d.watch
		}
	}
	h.mu.Unlock()
	if watch != nil {
		err = errors.Join(err, watch.close())
	}
	return err
}

// remove starts giving up a context, without waiting.
func (h *host) remove(context *verbs.Context) error {
	if context == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	d := h.devices[context]
	if d == nil {
		return h.manager.Sever(context)
	}
	if !d.removed.Swap(true) {
		go func() { _ = d.closeIfUnused() }() // release reports the error
	}
	return nil
}

func (d *device) teardown() error {
	d.host.mu.Lock()
	leases := slices.Collect(maps.Keys(d.leases))
	d.host.mu.Unlock()
	for _, l := range leases {
		l.onRemoval()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	err := hooks.Remove(ctx, d.safe, ErrDeviceRemoved)
	return errors.Join(err, d.host.manager.Sever(d.context))
}
