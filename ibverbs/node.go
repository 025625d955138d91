package ibverbs

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"syscall"
)

// Locks are taken in this order:
//
//  1. Device.life, by control calls: for writing to close or link queues, else
//     for reading.
//  2. QP.control.
//  3. The lock of a drain.Channel.
//  4. The locks of work queues and CQs. Only a writer of Device.life holds
//     more than one.
//  5. Device.mu.
//
// None is held while user code runs or while a call waits for a completion.

// rank orders the closing of siblings: what uses an object goes before it.
type rank uint8

const (
	rankHelper rank = iota
	rankQP
	rankSRQ
	rankAH
	rankMW
	rankMR
	rankPD
	rankCQ
	rankChannel
)

// node is an object's place in the graph of what depends on what. Device.life
// guards it; children also needs Device.mu when life is held for reading.
type node struct {
	device   *Device
	rank     rank
	serial   uint64
	parents  []*node
	children map[*node]struct{}

	// destroy frees the C object, and is nil once it has. release then frees
	// what the user may still be reading, which outlives a removed device.
	destroy func() error
	release func()

	closed  bool // to new use
	closing bool // a close is on the call stack
}

// link adds a new object to the graph. Device.life is held.
func (n *node) link(r rank, destroy func() error, parents ...*node) {
	d := parents[0].device
	d.mu.Lock()
	defer d.mu.Unlock()
	d.serial++
	n.device, n.rank, n.serial, n.destroy = d, r, d.serial, destroy
	n.attach(parents)
}

func (n *node) attach(parents []*node) {
	n.parents = parents
	for _, p := range parents {
		if p.children == nil {
			p.children = map[*node]struct{}{}
		}
		p.children[n] = struct{}{}
	}
}

// relink makes an object depend on other parents. Device.life is held for writing.
func (n *node) relink(parents ...*node) {
	n.unlink()
	n.attach(parents)
}

func (n *node) unlink() {
	for _, p := range n.parents {
		delete(p.children, n)
	}
	n.parents = nil
}

// usable reports why the object can take no control call, which is also why it
// is being destroyed, if it is. Device.life is held.
func (n *node) usable() error {
	if n.closed {
		return ErrClosed
	}
	return n.device.Err()
}

// use runs a control call that may overlap others.
func use[T any](n *node, call func() (T, error)) (result T, err error) {
	n.device.life.RLock()
	defer n.device.life.RUnlock()
	if err := n.usable(); err != nil {
		return result, err
	}
	return call()
}

// useAlone runs a control call that excludes all others.
func useAlone[T any](n *node, call func() (T, error)) (result T, err error) {
	n.device.life.Lock()
	defer n.device.life.Unlock()
	if err := n.usable(); err != nil {
		return result, err
	}
	return call()
}

// while is use for a call with no result.
func (n *node) while(call func() error) error {
	_, err := use(n, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// do is useAlone for a call with no result.
func (n *node) do(call func() error) error {
	_, err := useAlone(n, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// live reports whether the C object may be handed out. Device.life is held.
func (n *node) live() bool { return !n.closed && n.destroy != nil }

// handle returns raw while its C object exists.
func handle[T any](n *node, raw *T) *T {
	n.device.life.RLock()
	defer n.device.life.RUnlock()
	if !n.live() {
		return nil
	}
	return raw
}

func (n *node) close() error {
	n.device.life.Lock()
	defer n.device.life.Unlock()
	return n.closeLocked()
}

// closeLocked leaves an object that cannot be destroyed in the graph, with its
// memory, so that closing it or a parent tries again.
func (n *node) closeLocked() error {
	if n.closing {
		return nil
	}
	n.closed, n.closing = true, true
	defer func() { n.closing = false }()

	var err error
	for _, child := range n.dependents() {
		err = errors.Join(err, child.closeLocked())
	}
	if err != nil {
		return err
	}
	if n.destroy != nil {
		if err := n.destroy(); err != nil {
			return err
		}
		n.destroy = nil
	}
	if n.release != nil {
		n.release()
		n.release = nil
	}
	n.unlink()
	return nil
}

// evict destroys the C objects from n down, and gives up on those that refuse.
func (n *node) evict() (err error) {
	for _, child := range n.dependents() {
		err = errors.Join(err, child.evict())
	}
	if n.destroy != nil {
		err = errors.Join(err, n.destroy())
		n.destroy = nil
	}
	return err
}

func (n *node) dependents() []*node {
	return slices.SortedFunc(maps.Keys(n.children), func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.serial, a.serial))
	})
}

// destroyed filters the result of a destroying verb. EIO comes from a device
// that is gone, and the kernel has destroyed the object with it.
func destroyed(err error) error {
	if errors.Is(err, syscall.EIO) {
		return nil
	}
	return err
}
