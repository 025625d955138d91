package ibverbs

import (
	"cmp"
	"errors"
	"reflect"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
)

// What uses an object closes before it.
const (
	rankHelper lifetime.Rank = iota
	rankQP
	rankSRQ
	rankAH
	rankMW
	rankMR
	rankPD
	rankCQ
	rankChannel
)

// node is an object's place in its device's graph of dependencies.
type node struct {
	lifetime.Node
	device *Device
}

// object is a pointer, perhaps nil, to anything that has a node.
type object interface {
	life() *node
}

func nodeOf[T any](p *T, field func() *node) *node {
	if p == nil {
		return nil
	}
	return field()
}

func (d *Device) life() *node     { return nodeOf(d, func() *node { return &d.node }) }
func (pd *PD) life() *node        { return nodeOf(pd, func() *node { return &pd.node }) }
func (c *Channel) life() *node    { return nodeOf(c, func() *node { return &c.node }) }
func (cq *CQ) life() *node        { return nodeOf(cq, func() *node { return &cq.node }) }
func (qp *QP) life() *node        { return nodeOf(qp, func() *node { return &qp.node }) }
func (s *SRQ) life() *node        { return nodeOf(s, func() *node { return &s.node }) }
func (mr *MR) life() *node        { return nodeOf(mr, func() *node { return &mr.node }) }
func (mw *MW) life() *node        { return nodeOf(mw, func() *node { return &mw.node }) }
func (ah *AH) life() *node        { return nodeOf(ah, func() *node { return &ah.node }) }
func (p *Pool) life() *node       { return nodeOf(p, func() *node { return &p.node }) }
func (r *RecvRing) life() *node   { return nodeOf(r, func() *node { return &r.node }) }
func (w *SendWindow) life() *node { return nodeOf(w, func() *node { return &w.node }) }

// made refuses a nil pointer and a zero value.
func made(o object) error {
	if n := o.life(); n == nil || n.device == nil {
		return notMade(reflect.TypeOf(o).Elem().Name())
	}
	return nil
}

func notMade(name string) error {
	return invalid("the %s is nil, or was not made by this package", name)
}

// link adds a new object to the graph. Its parents are held.
func (n *node) link(spec lifetime.Spec, parents ...object) {
	n.device = parents[0].life().device
	n.Link(spec, nodesOf(parents)...)
}

func nodesOf(objects []object) []*lifetime.Node {
	nodes := make([]*lifetime.Node, len(objects))
	for i, o := range objects {
		nodes[i] = &o.life().Node
	}
	return nodes
}

// endCause says why the object can take no more calls, or is being destroyed.
func (n *node) endCause() error {
	if n.Closed() {
		return ErrClosed
	}
	return n.device.Err()
}

// use runs a control call, during which its object is not destroyed.
func use[T any](o object, call func() (T, error)) (result T, err error) {
	if err := made(o); err != nil {
		return result, err
	}
	n := o.life()
	if err := n.endCause(); err != nil {
		return result, err
	}
	if !n.Hold() {
		return result, cmp.Or(n.endCause(), ErrClosed)
	}
	defer n.Unhold()
	return call()
}

// useAll is use for several objects.
func useAll[T any](objects []object, call func() (T, error)) (T, error) {
	if len(objects) == 0 {
		return call()
	}
	return use(objects[0], func() (T, error) { return useAll(objects[1:], call) })
}

// do is use for a call with no result.
func do(o object, call func() error) error {
	_, err := use(o, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// ifOpen runs f unless the object is being destroyed. Unlike do, it does so on a failed device.
func (n *node) ifOpen(f func()) {
	if n.Hold() {
		defer n.Unhold()
		f()
	}
}

// handle returns what raw does, while the object has a handle for package verbs.
func handle[T any](o object, raw func() *T) (h *T) {
	if n := o.life(); made(o) == nil && n.device.driver.HasHandles() {
		n.ifOpen(func() { h = raw() })
	}
	return h
}

func closeObject(o object) error {
	if err := made(o); err != nil {
		return err
	}
	return o.life().Close()
}

// destroyed filters the result of a destroying verb. A device that is gone gives
// EIO, and the kernel has destroyed the object with it. But a working one gives EIO
// too, for a command that its firmware refuses, and the object then lives on
// (the kernel's __bnxt_qplib_rcfw_send_message and irdma_wait_event).
func (d *Device) destroyed(err error) error {
	if d.isGone(err) {
		return nil
	}
	return err
}

// isGone reports whether a verb's error means that the device has failed or was removed.
func (d *Device) isGone(err error) bool {
	if !errors.Is(err, syscall.EIO) {
		return false
	}
	// The event may not have been read yet. After a removal the kernel gives EIO for every command.
	return errors.Is(d.Err(), ErrDeviceFailed) || errors.Is(d.driver.QueryPort(1, new(verbs.PortAttr)), syscall.EIO)
}

// owns checks that a named argument was made on the device.
func (d *Device) owns(name string, o object) error {
	switch {
	case made(o) != nil:
		return notMade(name)
	case o.life().device != d:
		return invalid("the %s belongs to another device", name)
	}
	return nil
}
