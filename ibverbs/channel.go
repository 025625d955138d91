package ibverbs

import (
	"errors"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
)

// Channel is a group of CQs that share one event descriptor. They can be
// waited on one by one, all at once, or both.
type Channel struct {
	node    node
	raw     *verbs.CompChannel // nil for a CQ that only busy-polls
	queues  *drain.Channel[*CQ]
	watcher *pollfd.Watcher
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
	c, err := use(&d.node, func() (*Channel, error) {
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
	raw, err := verbs.CreateCompChannel(d.raw)
	if err != nil {
		return nil, err
	}
	c, err := d.newChannel(raw, true)
	if err != nil {
		return nil, errors.Join(err, verbs.DestroyCompChannel(raw))
	}
	return c, nil
}

func (d *Device) newChannel(raw *verbs.CompChannel, owned bool) (_ *Channel, err error) {
	c := &Channel{raw: raw, queues: drain.NewChannel[*CQ](), implicit: true}
	if raw != nil {
		read := func() (*drain.Queue[*CQ], error) { return d.readCQEvent(raw) }
		c.watcher, err = pollfd.Watch(int(raw.FD),
			func() error { return c.queues.Dispatch(read) },
			func(err error) { c.queues.Fail(d.failed(err)) })
		if err != nil {
			return nil, err
		}
	}
	c.node.link(rankChannel, func() error { return c.destroy(owned) }, &d.node)
	register(d, d.channels, c, struct{}{})
	if err := d.Err(); err != nil { // it failed before it knew of c
		c.queues.Fail(err)
	}
	return c, nil
}

func (d *Device) readCQEvent(channel *verbs.CompChannel) (*drain.Queue[*CQ], error) {
	raw, _, err := verbs.GetCQEvent(channel)
	if err != nil {
		return nil, err
	}
	if cq := lookUp(d, d.cqs, raw); cq != nil {
		return cq.queue, nil
	}
	return nil, verbs.AckCQEvents(raw, 1) // or its owner could never destroy it
}

func (c *Channel) destroy(owned bool) error {
	c.queues.Fail(ErrClosed)
	unregister(c.node.device, c.node.device.channels, c)
	if c.watcher != nil {
		c.watcher.Stop()
	}
	if !owned {
		return nil
	}
	return destroyed(verbs.DestroyCompChannel(c.raw))
}

// closeIfUnused closes an implicit channel that has no CQ. Device.life is held for writing.
func (c *Channel) closeIfUnused() error {
	if !c.implicit || len(c.node.children) > 0 {
		return nil
	}
	return c.node.closeLocked()
}

// Close closes the channel, its CQs and their QPs.
func (c *Channel) Close() error { return c.node.close() }

// Raw returns the channel's handle, or nil after Close. The Channel goes on
// reading its events, so pass any CQ made with it to [Device.AdoptCQ].
func (c *Channel) Raw() *verbs.CompChannel { return handle(&c.node, c.raw) }
