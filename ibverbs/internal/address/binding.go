package address

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/genverbs/verbs"
)

// Binding is the entry of a RoCE port's GID table that a connected QP or an
// address handle holds. When its address is removed the kernel cuts the entry
// off from the network, for good: an address that returns gets another. No
// device reports that to the holder, so an idle QP would wait for ever. An
// active-backup bond's failover is such a removal: del_gid in the kernel's
// core/cache.c clears the adapter's entry, and no driver points a QP at the new one.
//
// The zero value holds none, and is never lost.
type Binding struct{ current atomic.Pointer[entry] }

type entry struct {
	verbs.GIDEntry
	origin *Origin
	onLoss func()
	lost   atomic.Pointer[error]
	// leavesBy is zero unless the address had left its interface when first asked.
	leavesBy func() time.Time
}

// Bind follows the entry that the device has just taken for a path. If that has
// gone already, it returns the error of [Binding.Lost]. Otherwise onLoss is
// called when it goes, from [Table.Changed], with no lock held. The call may
// come after Release or another Bind, so it must ask Lost.
func (b *Binding) Bind(o *Origin, path *verbs.AHAttr, onLoss func()) error {
	t := o.table
	if path.PortNum != o.Port || !t.isRoCE(&o.Attr) {
		return nil
	}
	t.mu.Lock()
	changes := t.changes
	t.mu.Unlock()
	entries, err := t.device.QueryGIDs(o.Port, &o.Attr)
	if err != nil {
		return nil //nolint:nilerr // the device has failed, and says so itself
	}
	// o is part of a QP, which an address handle may outlive.
	e := &entry{GIDEntry: verbs.GIDEntry{GID: Raw(o.GID.Addr)}, origin: new(*o), onLoss: onLoss}
	e.leavesBy = sync.OnceValue(e.askInterface)
	if i := slices.IndexFunc(entries, func(e verbs.GIDEntry) bool { return e.GIDIndex == uint32(path.GRH.SGIDIndex) }); i >= 0 {
		e.GIDEntry = entries[i]
	} else {
		e.lose(entries)
	}
	b.Release()
	b.current.Store(e)
	t.mu.Lock()
	t.bindings[e] = struct{}{}
	missed := t.changes != changes
	t.mu.Unlock()
	if missed {
		e.check()
	}
	return b.Lost()
}

// Confirm follows the Bind of a path from [Origin.Path]. It also fails if
// another address took the index before the device read it.
func (b *Binding) Confirm() error {
	if e := b.current.Load(); e != nil && addrOf(&e.GID) != e.origin.GID.Addr {
		return gone(e.origin.GID.Addr, e.origin.Port)
	}
	return b.Lost()
}

// Release ends the watch, when the holder is destroyed. Lost and Settle still answer.
func (b *Binding) Release() {
	if e := b.current.Load(); e != nil {
		t := e.origin.table
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.bindings, e)
	}
}

// Reset makes the binding hold nothing.
func (b *Binding) Reset() {
	b.Release()
	b.current.Store(nil)
}

// Lost returns an error that matches ErrAddressGone if the entry is known to
// have left the table. It asks nothing of the device, and takes no lock.
func (b *Binding) Lost() error { return b.current.Load().err() }

func (e *entry) err() error {
	if e == nil || e.lost.Load() == nil {
		return nil
	}
	return *e.lost.Load()
}

// lose records why the entry is not among entries.
func (e *entry) lose(entries []verbs.GIDEntry) {
	err := gone(addrOf(&e.GID), e.origin.Port)
	if slices.ContainsFunc(entries, func(other verbs.GIDEntry) bool { return other.GID == e.GID && other.GIDType == e.GIDType }) {
		err = fmt.Errorf("%w, and is back at another index, as after a bond's failover: connect again", err)
	}
	e.lost.CompareAndSwap(nil, &err)
}

// LinkIsDown reports whether the entry's interface has been set down. Soft-RoCE
// fails a QP for that before its port says so.
func (b *Binding) LinkIsDown() bool {
	e := b.current.Load()
	return e != nil && newLinks(e.origin.table.device.System()).ofRoCE(addrOf(&e.GID), int(e.NdevIfindex)).down
}

// tableLag bounds the wait for the table to follow an interface.
const tableLag = 2 * time.Second

// Settle is Lost for a QP that has failed, perhaps before the event came. It
// reads the table. Soft-RoCE fails a QP as soon as the address leaves its
// interface, so then Settle waits for the table to follow, until ctx ends.
func (b *Binding) Settle(ctx context.Context) error {
	const pause = 5 * time.Millisecond
	e := b.current.Load()
	for e != nil && !e.check() && time.Now().Before(e.leavesBy()) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return e.err()
		}
	}
	return e.err()
}

func (e *entry) askInterface() time.Time {
	o := e.origin
	if o.GID.Foreign || !newLinks(o.table.device.System()).ofRoCE(addrOf(&e.GID), int(e.NdevIfindex)).foreign {
		return time.Time{}
	}
	return time.Now().Add(tableLag)
}

// check reads the table, and reports whether the entry is lost.
func (e *entry) check() bool {
	t := e.origin.table
	t.open.RLock()
	defer t.open.RUnlock()
	if !t.closed && e.err() == nil {
		if entries, err := t.device.QueryGIDs(e.origin.Port, &e.origin.Attr); err == nil && !e.isIn(entries) {
			e.lose(entries)
		}
	}
	return e.err() != nil
}

func (e *entry) isIn(entries []verbs.GIDEntry) bool {
	return slices.ContainsFunc(entries, func(other verbs.GIDEntry) bool { return other.GIDIndex == e.GIDIndex && other.GID == e.GID })
}

// Changed takes an event of a port.
func (t *Table) Changed(port uint8) {
	t.viewing.Lock()
	delete(t.views, port)
	t.viewing.Unlock()

	var bound []*entry
	t.mu.Lock()
	t.changes++
	for e := range t.bindings {
		if e.origin.Port == port {
			bound = append(bound, e)
		}
	}
	t.mu.Unlock()
	if len(bound) == 0 {
		return
	}
	// The table is read last, so that every binding is older.
	entries, err := t.device.QueryGIDs(port, &bound[0].origin.Attr)
	if err != nil {
		return
	}
	for _, e := range bound {
		if e.err() != nil || !e.isIn(entries) {
			e.lose(entries)
			t.mu.Lock()
			delete(t.bindings, e)
			t.mu.Unlock()
			e.onLoss()
		}
	}
}
