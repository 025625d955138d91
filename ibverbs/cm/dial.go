package cm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	// portTries bounds how often the kernel may pick a port that is taken.
	portTries = 100
	// answerLimit is how long an iWARP dial with no deadline waits for a listener
	// to answer. InfiniBand's kernel waits about as long by itself.
	answerLimit = time.Minute
	// stalePause lets the peer's kernel end the connection that it found stale.
	stalePause = 5 * time.Millisecond
)

// Dialer holds options for connecting. The zero value is ready to use.
type Dialer struct {
	Config
	// DialTimeout, if set, limits a call of Dial, DialFunc or Resolve as a deadline
	// of its context would. Config.Timeout is the QP's.
	DialTimeout time.Duration
	// LocalAddr, if set, is the address to dial from, and so picks the device.
	// Port 0 is any port. Otherwise the routing table picks, unless it leads away
	// from the device of Config.PD: then that device's addresses are tried.
	LocalAddr netip.AddrPort
	// TrafficClass is the IP type-of-service byte on RoCE and iWARP, and picks
	// the service level on InfiniBand. Zero is the system's default.
	TrafficClass uint8
}

// Dial connects to a listener with the zero [Dialer].
func Dial(ctx context.Context, address string) (*Conn, error) {
	return new(Dialer).Dial(ctx, address)
}

// Dial connects to a listener at host:port. It tries a name's addresses in
// turn, each for a share of the time. An empty host or a loopback address stands
// for one of this host's own, since no device has one. Once it has returned, ctx
// has no effect.
//
// The error is a [*net.OpError], which usually wraps [ErrRefused],
// [ErrUnreachable], a [*RejectError] or the error of ctx.
func (d *Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	return d.first(ctx, address, func(ctx context.Context, c *Conn) error { return c.establish(ctx, nil) })
}

// DialFunc is Dial with a step before the handshake. For each try,
// it calls prepare with a new connection, on which to post receives.
// prepare returns the private data to send, or an error that ends the dial.
func (d *Dialer) DialFunc(ctx context.Context, address string, prepare func(*Conn) (privateData []byte, err error)) (*Conn, error) {
	if prepare == nil {
		return nil, opError("dial", netip.AddrPort{}, fmt.Errorf("%w: prepare is nil", ibverbs.ErrInvalid))
	}
	return d.first(ctx, address, func(ctx context.Context, c *Conn) error {
		data, err := prepare(c)
		if err != nil {
			return err
		}
		return c.establish(ctx, data)
	})
}

// Resolve is the first half of Dial. It finds a device and a path to the first
// of the host's addresses that has one, and makes the queues. The peer hears
// nothing until [Conn.Establish].
func (d *Dialer) Resolve(ctx context.Context, address string) (*Conn, error) {
	return d.first(ctx, address, func(context.Context, *Conn) error { return nil })
}

// first returns the first connection that resolves and passes then.
func (d *Dialer) first(ctx context.Context, address string, then func(context.Context, *Conn) error) (*Conn, error) {
	if d.DialTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.DialTimeout)
		defer cancel()
	}
	h, err := hostOf(ctx)
	if err == nil {
		_, err = d.check()
	}
	if d.DialTimeout < 0 {
		err = fmt.Errorf("%w: DialTimeout is %v", ibverbs.ErrInvalid, d.DialTimeout)
	}
	if err != nil {
		return nil, opError("dial", netip.AddrPort{}, err)
	}
	return firstToAnswer(ctx, address, func(ctx context.Context, remote netip.AddrPort) (*Conn, error) {
		return attempt{Dialer: d, host: h, local: d.LocalAddr, remote: remote, then: then}.fromRightDevice(ctx)
	})
}

// attempt is a dial of one address.
type attempt struct {
	*Dialer
	host          *host
	local, remote netip.AddrPort
	then          func(context.Context, *Conn) error
}

// fromRightDevice falls back on the addresses of the PD's device, since the
// routing table gives one answer where several devices share a network.
func (a attempt) fromRightDevice(ctx context.Context) (*Conn, error) {
	c, err := a.persist(ctx)
	if !errors.Is(err, errOtherDevice) || a.local.Addr().IsValid() && !a.local.Addr().IsUnspecified() {
		return c, err
	}
	for _, source := range a.host.manager.Addresses(a.PD.Device().Name()) {
		if source.IsLinkLocalUnicast() {
			continue // a link-local peer names its interface itself
		}
		a.local = netip.AddrPortFrom(source, a.local.Port())
		if c, next := a.persist(ctx); !errors.Is(next, errOtherDevice) && !errors.Is(next, ErrUnreachable) {
			return c, next
		}
	}
	return nil, err
}

// persist dials again after the failures that pass. On iWARP those are a port
// that TCP holds, and a listener that takes longer than the kernel's 10 s to
// answer. Elsewhere a peer can still have a connection with the new QP's number,
// from before either host restarted, and may have one for each number that follows.
func (a attempt) persist(ctx context.Context) (*Conn, error) {
	_, hasDeadline := ctx.Deadline()
	for start, ports := time.Now(), 1; ; {
		c, err := a.once(ctx)
		inTime := hasDeadline || time.Since(start) < answerLimit
		switch {
		case errors.Is(err, syscall.EADDRINUSE) && a.local.Port() == 0 && ports < portTries:
			ports++
		case errors.Is(err, errSlowListener) && inTime:
		case isStale(err) && inTime:
			select {
			case <-time.After(stalePause):
			case <-ctx.Done():
				return nil, fmt.Errorf("%w, after: %w", ctx.Err(), err)
			}
		default:
			return c, portInUse(err)
		}
	}
}

func (a attempt) once(ctx context.Context) (*Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := sameFamily(a.local, a.remote); err != nil {
		return nil, err
	}
	a.host.lingering.evict(a.local.Port())
	c := newConn(a.host, false)
	err := a.resolve(ctx, c)
	if err == nil {
		err = a.then(ctx, c)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (a attempt) resolve(ctx context.Context, c *Conn) error {
	step := func(start func(driver.ID) error) error {
		if err := c.id.do(start); err != nil {
			return c.fail(dialError(err))
		}
		return c.await(ctx)
	}
	if err := c.id.open(c.handle); err != nil {
		return err
	}
	if err := c.id.setTrafficClass(a.TrafficClass); err != nil {
		return err
	}
	if err := step(func(raw driver.ID) error { return raw.ResolveAddr(a.local, a.remote) }); err != nil {
		return err
	}
	if err := c.attach(); err != nil {
		return err
	}
	// The kernel may pick a port that is down, and would then resend for over a minute.
	var port verbs.PortAttr
	err := c.id.do(func(driver.ID) error { return c.lease.driver.QueryPort(c.port, &port) })
	if err == nil && port.State == verbs.IBV_PORT_DOWN && !c.lease.iWARP {
		return fmt.Errorf("%w: port %d of %s: %w", ErrUnreachable, c.port, c.lease.safe.Name(), ibverbs.ErrPortDown)
	}
	if err := step(driver.ID.ResolveRoute); err != nil {
		return err
	}
	return c.open(&a.Config)
}
