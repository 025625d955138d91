// Package lifetime knows what depends on what, and closes objects in order.
//
// A call holds only the objects that it uses, and closing an object waits only
// for the calls that hold it or its dependents. The graph's lock is never held
// while a call or a destructor runs.
package lifetime

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Rank orders the closing of siblings, lowest first.
type Rank uint8

// Spec describes an object.
type Spec struct {
	Rank Rank
	// Destroy frees the device's object. If it fails, the next Close tries again.
	Destroy func() error
	// Release then frees what the user may still be reading, which outlives Evict.
	Release func()
}

// graph's lock guards all its nodes.
type graph struct {
	mu     sync.Mutex
	serial uint64
}

// Node is an object's place in a graph. The zero Node is in none.
type Node struct {
	graph    *graph
	spec     Spec
	serial   uint64
	parents  []*Node
	children map[*Node]struct{}

	holders int
	ending  bool // a Close or an Evict is at work
	retired bool // one has begun
	closed  atomic.Bool
	idle    sync.Cond
	// onUnused is what CloseOrNotify left to be called.
	onUnused func()
}

// Root makes n the first node of a new graph.
func (n *Node) Root(spec Spec) {
	g := new(graph)
	n.graph, n.spec, n.idle.L = g, spec, &g.mu
}

// Link makes n depend on parents, which the caller holds or has not shared yet.
func (n *Node) Link(spec Spec, parents ...*Node) {
	g := parents[0].graph
	g.mu.Lock()
	defer g.mu.Unlock()
	g.serial++
	n.graph, n.spec, n.serial, n.idle.L = g, spec, g.serial, &g.mu
	n.attach(parents)
}

// Relink makes n depend on other parents. The caller holds them all, and n.
func (n *Node) Relink(parents ...*Node) {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	n.detach()
	n.attach(parents)
}

func (n *Node) attach(parents []*Node) {
	n.parents = slices.Clone(parents)
	for _, p := range parents {
		if p.children == nil {
			p.children = map[*Node]struct{}{}
		}
		p.children[n] = struct{}{}
	}
}

func (n *Node) detach() {
	for _, p := range n.parents {
		delete(p.children, n)
	}
	n.parents = nil
}

// Serial numbers the nodes of a graph, from the oldest.
func (n *Node) Serial() uint64 { return n.serial }

// Closed reports whether Close has been called, on n or on what it depends on.
func (n *Node) Closed() bool { return n.closed.Load() }

// Hold keeps n from being destroyed until Unhold, and never waits. It reports
// false if n is closed or evicted, or on its way there.
func (n *Node) Hold() bool {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	if n.closed.Load() || n.retired {
		return false
	}
	n.holders++
	return true
}

// Unhold undoes Hold.
func (n *Node) Unhold() {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	if n.holders--; n.holders == 0 {
		n.idle.Broadcast()
	}
	if notify := n.takeNotice(); notify != nil {
		go notify() // the holder may be a goroutine that closing n waits for
	}
}

// Close closes n's dependents and then n. An object that cannot be destroyed
// stays in the graph, with its memory, and so do its parents.
func (n *Node) Close() error {
	n.closed.Store(true)
	dependents := n.beginEnding()
	var left []*Node
	defer func() {
		for _, notify := range n.endEnding(left...) {
			notify()
		}
	}()

	var err error
	for _, child := range dependents {
		err = errors.Join(err, child.Close())
	}
	if err != nil {
		return err
	}
	if destroy := n.spec.Destroy; destroy != nil {
		if err := destroy(); err != nil {
			return err
		}
	}
	if release := n.spec.Release; release != nil {
		release()
	}
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	n.spec.Destroy, n.spec.Release = nil, nil
	left = n.parents
	n.detach()
	return nil
}

// CloseIfUnused closes n unless something holds it or depends on it.
func (n *Node) CloseIfUnused() error {
	_, err := n.CloseOrNotify(nil)
	return err
}

// CloseOrNotify closes n if it is unused. Otherwise it has notify called once,
// with no lock held, when n has become so. A later call replaces notify.
func (n *Node) CloseOrNotify(notify func()) (closed bool, err error) {
	n.graph.mu.Lock()
	if closed = n.unused(); closed {
		n.closed.Store(true)
		notify = nil
	}
	n.onUnused = notify
	n.graph.mu.Unlock()
	if !closed {
		return false, nil
	}
	return true, n.Close()
}

func (n *Node) unused() bool { return n.holders == 0 && len(n.children) == 0 && !n.ending }

// takeNotice returns what is to be called now, if anything. It needs the graph's lock.
func (n *Node) takeNotice() (notify func()) {
	if n.onUnused != nil && n.unused() {
		notify, n.onUnused = n.onUnused, nil
	}
	return notify
}

// Evict destroys n and its dependents without closing them, and gives up on
// those that refuse.
func (n *Node) Evict() (err error) {
	dependents := n.beginEnding()
	defer func() {
		for _, notify := range n.endEnding() {
			go notify() // it may wait for the eviction
		}
	}()
	for _, child := range dependents {
		err = errors.Join(err, child.Evict())
	}
	if destroy := n.spec.Destroy; destroy != nil {
		err = errors.Join(err, destroy())
	}
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	n.spec.Destroy = nil
	return err
}

// beginEnding waits until nobody else uses n, and returns its dependents in closing order.
func (n *Node) beginEnding() []*Node {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	for n.ending {
		n.idle.Wait()
	}
	for n.ending, n.retired = true, true; n.holders > 0; {
		n.idle.Wait()
	}
	return slices.SortedFunc(maps.Keys(n.children), func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.spec.Rank, b.spec.Rank), cmp.Compare(b.serial, a.serial))
	})
}

// endEnding takes the parents that n has left, and returns the notices that are due.
func (n *Node) endEnding(left ...*Node) (due []func()) {
	n.graph.mu.Lock()
	defer n.graph.mu.Unlock()
	n.ending = false
	n.idle.Broadcast()
	for _, node := range append(left, n) {
		if notify := node.takeNotice(); notify != nil {
			due = append(due, notify)
		}
	}
	return due
}
