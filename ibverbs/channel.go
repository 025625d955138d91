package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Channel is a group of CQs that share one event descriptor. They can be
// waited on one by one, all at once, or both.
type Channel struct {
	node    node
	raw     *verbs.CompChannel // nil for a CQ that only busy-polls
	queues  *drain.Channel[*CQ]
	yielder pollfd.Yielder
	bell    driver.Bell
	spin    time.Duration
	// implicit marks a channel that the user never sees, which closes with its last CQ.
	implicit bool
}

// ChannelConfig sets how waits on a channel as a whole behave. Waits on one of
// its CQs follow that CQ's configuration.
type ChannelConfig struct {
	Mode Mode
	// Spin is how long an [Adaptive] wait polls. The default is 50µs.
	Spin time.Duration
}

// CreateChannel creates a channel for [CQConfig.Channel].
func (d *Device) CreateChannel(config ChannelConfig) (*Channel, error) {
	c, err := use(d, func() (*Channel, error) {
		spin, err := config.Mode.spinTime(config.Spin)
		if err != nil {
			return nil, err
		}
		c, err := d.createChannel()
		if err == nil {
			c.spin, c.implicit = spin, false
		}
		return c, err
	})
	return c, during("create channel", err)
}

func (d *Device) createChannel() (*Channel, error) {
	if err := d.Supports(FeatureChannels); err != nil {
		return nil, fmt.Errorf("%w, so only a CQ whose Mode is BusyPoll works", err)
	}
	raw, err := d.driver.CreateChannel()
	if err != nil {
		return nil, err
	}
	c, err := d.newChannel(raw, true)
	if err != nil {
		return nil, errors.Join(err, d.driver.DestroyChannel(raw))
	}
	return c, nil
}

func (d *Device) newChannel(raw *verbs.CompChannel, owned bool) (_ *Channel, err error) {
	c := &Channel{raw: raw, implicit: true}
	c.queues = drain.NewChannel[*CQ](c.yielder.Yield)
	if raw != nil {
		if c.bell, err = d.driver.OpenBell(raw, owned); err != nil {
			return nil, err
		}
		c.queues.Listen(&eventSource{c.bell, d, raw})
	}
	c.node.link(lifetime.Spec{Rank: rankChannel, Destroy: func() error { return c.destroy(owned) }}, d)
	if raw != nil {
		register(d, d.channels, raw, c)
	}
	if err := d.Err(); err != nil { // it failed before it knew of c
		c.queues.Fail(err)
	}
	return c, nil
}

// eventSource is a channel as package drain sees it.
type eventSource struct {
	driver.Bell
	device *Device
	raw    *verbs.CompChannel
}

func (s *eventSource) Wait(ctx context.Context) (bool, error) {
	pending, err := s.Bell.Wait(ctx)
	if err != nil {
		return false, s.device.failed(err)
	}
	return pending, nil
}

func (s *eventSource) Read() (*drain.Queue[*CQ], error) {
	d := s.device
	// The read cannot block, and the providers that make no system calls take no lock for an event.
	raw, err := d.driver.GetCQEvent(s.raw, d.direct&d.quirks.NoSyscall == quirks.All)
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return nil, nil
	} else if err != nil {
		return nil, d.failed(err)
	}
	if cq := lookUp(d, d.cqs, raw); cq != nil {
		return cq.notified(raw), nil
	}
	d.driver.AckCQEvents(raw, 1) // or its owner could never destroy it
	return nil, nil
}

func (c *Channel) destroy(owned bool) error {
	d := c.node.device
	c.queues.Fail(ErrClosed)
	c.yielder.Close()
	if c.raw == nil {
		return nil
	}
	c.bell.Close()
	unregister(d, d.channels, c.raw)
	if !owned {
		return nil
	}
	return d.destroyed(d.driver.DestroyChannel(c.raw))
}

// closeIfUnused closes an implicit channel that has no CQ.
func (c *Channel) closeIfUnused() error {
	if !c.implicit {
		return nil
	}
	return c.node.CloseIfUnused()
}

// Close closes the channel, its CQs and their QPs.
func (c *Channel) Close() error { return closeObject(c) }

// Raw returns the channel's handle, or nil after Close. The Channel goes on
// reading its events, so pass any CQ made with it to [Device.AdoptCQ].
func (c *Channel) Raw() *verbs.CompChannel {
	return handle(c, func() *verbs.CompChannel { return c.raw })
}
