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
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
)

// drainLimit is how long a device that is being removed gets to flush its queues.
const drainLimit = 5 * time.Second

var hooks = hook.Get[ibverbs.Device]()

// device is a context that librdmacm opened. It is valid while an identifier
// is bound to it, so every lease must be backed by one: its own, or the watch.
type device struct {
	context *verbs.Context
	safe    *ibverbs.Device
	removed atomic.Bool
	retire  func() error // runs once

	// Guarded by devices.
	leases map[*lease]struct{}
	// watch hears of the device's removal, which wildcard listeners and
	// unanswered requests do not. It is nil if it could not be bound.
	watch *id
}

// lease keeps a device's [ibverbs.Device] open.
type lease struct {
	*device
	onRemoval func() // must not release a lease
}

var devices = struct {
	sync.Mutex
	open map[*verbs.Context]*device
}{open: make(map[*verbs.Context]*device)}

// leaseDevice takes a context and one of its addresses.
func leaseDevice(context *verbs.Context, local netip.Addr, onRemoval func()) (*lease, error) {
	devices.Lock()
	d, known := devices.open[context]
	if !known {
		safe, err := hooks.Borrow(context)
		if err != nil {
			devices.Unlock()
			return nil, err
		}
		d = &device{context: context, safe: safe, leases: make(map[*lease]struct{})}
		d.retire = sync.OnceValue(d.teardown)
		devices.open[context] = d
	}
	l := d.add(onRemoval)
	devices.Unlock()
	if l == nil {
		return nil, ErrDeviceRemoved
	}
	if !known {
		d.startWatch(local)
	}
	return l, nil
}

// add needs the devices lock, and returns nil for a removed device.
func (d *device) add(onRemoval func()) *lease {
	if d.removed.Load() {
		return nil
	}
	l := &lease{device: d, onRemoval: onRemoval}
	d.leases[l] = struct{}{}
	return l
}

func (d *device) startWatch(local netip.Addr) {
	if !local.IsValid() {
		return
	}
	watch, err := newID(func(event) {})
	if err != nil {
		return
	}
	// Two devices can have one address, and a loopback address has none.
	var bound *verbs.Context
	if _, err := watch.bind(netip.AddrPortFrom(local, 0)); err == nil {
		_ = watch.do(func(raw *rdmacm.CMID) error {
			bound = raw.Verbs
			return nil
		})
	}
	if bound != d.context {
		_ = watch.close()
		return
	}
	devices.Lock()
	defer devices.Unlock()
	d.watch = watch
}

// extend returns another lease, which needs no identifier of its own, or nil
// if the device cannot give one.
func (l *lease) extend(onRemoval func()) *lease {
	devices.Lock()
	defer devices.Unlock()
	if l.watch == nil {
		return nil
	}
	return l.add(onRemoval)
}

// release ends a lease, which may be nil. The last one closes the device.
func (l *lease) release() error {
	if l == nil {
		return nil
	}
	var err error
	devices.Lock()
	if l.removed.Load() {
		// The teardown uses the context, and holds no lease of its own.
		devices.Unlock()
		err = l.retire()
		devices.Lock()
	}
	delete(l.leases, l)
	var watch *id
	if len(l.leases) == 0 {
		delete(devices.open, l.context)
		err = errors.Join(err, hooks.Return(l.safe))
		watch = l.watch
	}
	devices.Unlock()
	if watch != nil {
		err = errors.Join(err, watch.close())
	}
	return err
}

// removeDevice starts giving up a context, without waiting.
func removeDevice(context *verbs.Context) error {
	if context == nil {
		return nil
	}
	devices.Lock()
	defer devices.Unlock()
	d := devices.open[context]
	if d == nil {
		return sever(context)
	}
	if !d.removed.Swap(true) {
		go func() { _ = d.retire() }() // release reports the error
	}
	return nil
}

func (d *device) teardown() error {
	devices.Lock()
	leases := slices.Collect(maps.Keys(d.leases))
	devices.Unlock()
	for _, l := range leases {
		l.onRemoval()
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	err := hooks.Remove(ctx, d.safe, ErrDeviceRemoved)
	return errors.Join(err, sever(d.context))
}
