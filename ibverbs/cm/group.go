package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Group is a [PacketConn]'s membership of a multicast group.
type Group struct {
	query *query
	ah    *ibverbs.AH
	// attachment is the zero value for a member that only sends.
	attachment attachment
	close      func() error // runs once
}

// errKernelUnsupported is the kernel's own ENOTSUPP, which has no name outside it.
const errKernelUnsupported = syscall.Errno(524)

// attachment names a group as the device does. Several IP addresses can share one.
type attachment struct {
	gid netip.Addr
	lid uint16
}

// Join makes the network deliver a group's datagrams to the queue pair, those
// that it sends itself included. The address is an IP multicast one, of the IP
// version of the local address. On RoCE v2 Linux has only IPv4 groups.
func (p *PacketConn) Join(ctx context.Context, group netip.Addr) (*Group, error) {
	return p.join(ctx, group.Unmap(), false)
}

// JoinSendOnly is Join for a member that receives nothing of the group's.
func (p *PacketConn) JoinSendOnly(ctx context.Context, group netip.Addr) (*Group, error) {
	return p.join(ctx, group.Unmap(), true)
}

func (p *PacketConn) join(ctx context.Context, group netip.Addr, sendOnly bool) (_ *Group, err error) {
	defer func() {
		if err != nil {
			err = opError("join", netip.AddrPortFrom(group, 0), err)
		}
	}()
	if !group.IsMulticast() || group.Is4() != p.addr.Addr().Is4() {
		return nil, fmt.Errorf("%w: it is not a multicast address of the IP version of %v", ibverbs.ErrInvalid, p.addr.Addr())
	}
	g := new(Group)
	if g.query, err = startQuery(p.life, p.id.host, p.trafficClass); err != nil {
		return nil, err
	}
	to, err := g.query.step(ctx, func(raw driver.ID) error {
		if err := raw.Bind(netip.AddrPortFrom(p.addr.Addr(), 0)); err != nil {
			return err
		}
		member, ok := raw.(driver.GroupID)
		if !ok {
			return errors.ErrUnsupported
		}
		return member.Join(group, sendOnly)
	})
	if group.Is6() && errors.Is(err, errKernelUnsupported) {
		err = fmt.Errorf("%w: on RoCE v2 Linux joins only IPv4 groups", errors.ErrUnsupported)
	}
	if err == nil {
		g.ah, err = p.createAH(to)
	}
	if err != nil {
		return nil, errors.Join(err, g.query.close())
	}
	if !sendOnly {
		g.attachment = attachment{netip.AddrFrom16(to.Path.GRH.DGID.Raw()), to.Path.DLID}
	}
	g.close = sync.OnceValue(func() error { return errors.Join(p.leave(g), g.ah.Close(), g.query.close()) })
	if err := p.enter(g); err != nil {
		return nil, errors.Join(err, g.ah.Close(), g.query.close())
	}
	return g, nil
}

// enter attaches the queue pair for a new member.
func (p *PacketConn) enter(g *Group) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return context.Cause(p.life)
	}
	if a := g.attachment; p.lacks(a) {
		if err := p.QP().AttachMulticast(a.gid, a.lid); err != nil {
			return err
		}
	}
	p.groups[g] = struct{}{}
	return nil
}

// leave detaches the queue pair after its last member. One that has ended is left to Close.
func (p *PacketConn) leave(g *Group) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.groups, g)
	if a := g.attachment; p.life.Err() == nil && p.lacks(a) {
		if err := p.QP().DetachMulticast(a.gid, a.lid); !errors.Is(err, ibverbs.ErrClosed) && !errors.Is(err, ibverbs.ErrDeviceFailed) {
			return err
		}
	}
	return nil
}

// lacks reports whether a is an attachment that no member has. It needs p.mu.
func (p *PacketConn) lacks(a attachment) bool {
	for g := range p.groups {
		if g.attachment == a {
			return false
		}
	}
	return a != attachment{}
}

// AH returns the group's handle, for [ibverbs.Send.To]. It closes with the Group.
func (g *Group) AH() *ibverbs.AH { return g.ah }

// Done is closed when the membership ends. On InfiniBand the subnet manager may
// drop it, as when it restarts. Close the Group then, and join again.
func (g *Group) Done() <-chan struct{} { return g.query.life.Done() }

// Err returns why the membership ended, or nil if it has not.
func (g *Group) Err() error { return context.Cause(g.query.life) }

// Close leaves the group.
func (g *Group) Close() error { return g.close() }
