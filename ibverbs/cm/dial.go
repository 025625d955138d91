package cm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs/ext/rdmacm"
)

// resolveLimit is the kernel's time, in milliseconds, for finding a neighbour
// and again for finding a path.
const resolveLimit = 5000

// Dialer holds options for connecting. The zero value is ready to use.
type Dialer struct {
	Config
	// LocalAddr, if set, is the address to dial from, and so picks the device.
	// Port 0 is any port.
	LocalAddr netip.AddrPort
	// TrafficClass is the IP type-of-service byte on RoCE, and picks the
	// service level on InfiniBand. Zero is the system's default.
	TrafficClass uint8
}

// Dial connects to a listener with the zero [Dialer].
func Dial(ctx context.Context, address string) (*Conn, error) {
	return new(Dialer).Dial(ctx, address)
}

// Dial connects to a listener at host:port. It tries a name's addresses in
// turn. Once it has returned, ctx has no effect.
//
// The error is a [*net.OpError], which usually wraps [ErrRefused],
// [ErrUnreachable], a [*RejectError] or the error of ctx.
func (d *Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	return d.first(ctx, address, func(c *Conn) error {
		if err := c.begin(ctx, nil); err != nil {
			return err
		}
		return c.finish(ctx)
	})
}

// Resolve is the first half of Dial. It finds a device and a path to the first
// of the host's addresses that has one, and makes the queues. The peer hears
// nothing until [Conn.Establish].
func (d *Dialer) Resolve(ctx context.Context, address string) (*Conn, error) {
	return d.first(ctx, address, func(*Conn) error { return nil })
}

// first returns the first connection that resolves and passes then.
func (d *Dialer) first(ctx context.Context, address string, then func(*Conn) error) (*Conn, error) {
	if _, err := d.check(); err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	remotes, err := lookup(ctx, address)
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	var failure error
	for _, remote := range remotes {
		c, err := d.try(ctx, remote, then)
		if err == nil {
			return c, nil
		}
		switch {
		case errors.Is(err, ErrUnreachable):
			failure = cmp.Or(failure, opError("dial", remote, err))
		case errors.Is(err, ErrRefused):
			failure = opError("dial", remote, err)
		default:
			return nil, opError("dial", remote, err)
		}
	}
	return nil, failure
}

func (d *Dialer) try(ctx context.Context, remote netip.AddrPort, then func(*Conn) error) (c *Conn, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c = newConn(false)
	c.mu.Lock() // a failure of the channel can reach c.handle at once
	c.id, err = newID(c.handle)
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if err = d.resolve(ctx, c, remote); err == nil {
		err = then(c)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (d *Dialer) resolve(ctx context.Context, c *Conn, remote netip.AddrPort) error {
	if local := d.LocalAddr.Addr().Unmap(); local.IsValid() && local.Is4() != remote.Addr().Is4() {
		return fmt.Errorf("%w: the local address %v is of another family", ErrUnreachable, local)
	}
	source, err := toSockaddr(d.LocalAddr)
	if err != nil {
		return err
	}
	destination, err := toSockaddr(remote)
	if err != nil {
		return err
	}
	step := func(start func(*rdmacm.CMID) error) error {
		if err := c.id.do(start); err != nil {
			return c.fail(unroutable(err))
		}
		return c.await(ctx)
	}

	err = step(func(raw *rdmacm.CMID) error {
		if d.TrafficClass != 0 {
			if err := rdmacm.SetOption(raw, rdmacm.RDMA_OPTION_ID, rdmacm.RDMA_OPTION_ID_TOS, []byte{d.TrafficClass}); err != nil {
				return err
			}
		}
		return rdmacm.ResolveAddr(raw, source, destination, resolveLimit)
	})
	if err != nil {
		return err
	}
	if err := c.attach(); err != nil {
		return err
	}
	if err := step(func(raw *rdmacm.CMID) error { return rdmacm.ResolveRoute(raw, resolveLimit) }); err != nil {
		return err
	}
	return c.open(&d.Config)
}

// unroutable marks the errors with which the kernel says at once that it has no path.
func unroutable(err error) error {
	for _, errno := range []syscall.Errno{syscall.ENETUNREACH, syscall.EHOSTUNREACH, syscall.ENETDOWN, syscall.ENODEV, syscall.EADDRNOTAVAIL} {
		if errors.Is(err, errno) {
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
	}
	return err
}
