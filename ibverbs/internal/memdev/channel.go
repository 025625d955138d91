package memdev

import (
	gocontext "context"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

type channel struct {
	raw    verbs.CompChannel
	events fifo[*cq]
	cqs    int
	net    *Network
	// rung stands for the readiness of a descriptor.
	rung chan struct{}
}

func (c *context) CreateChannel() (*verbs.CompChannel, error) {
	return create(c, CreateChannel, func() (*verbs.CompChannel, error) {
		ch := &channel{raw: verbs.CompChannel{Context: &c.raw, FD: -1}, net: c.net, rung: make(chan struct{}, 1)}
		c.channels[&ch.raw] = ch
		return &ch.raw, nil
	})
}

func (c *context) DestroyChannel(raw *verbs.CompChannel) error {
	return destroy(c, DestroyChannel, c.channels, raw, func(ch *channel) error { return inUse(DestroyChannel, ch.cqs, "CQs") })
}

func (c *context) OpenBell(raw *verbs.CompChannel, _ bool) (driver.Bell, error) {
	c.net.lock()
	defer c.net.unlock()
	ch, err := find(GetCQEvent, c.channels, raw)
	if err != nil {
		return nil, err
	}
	return ch, nil
}

func (ch *channel) Wait(ctx gocontext.Context) (bool, error) {
	if ch.Pending() {
		return true, nil
	}
	select {
	case <-ch.rung:
		return ch.Pending(), nil
	case <-ctx.Done():
		return false, nil
	}
}

func (ch *channel) Interrupt() {
	select {
	case ch.rung <- struct{}{}:
	default:
	}
}

func (ch *channel) Pending() bool {
	ch.net.lock()
	defer ch.net.unlock()
	return ch.events.len() > 0
}

func (ch *channel) Close() { ch.Interrupt() }

func (c *context) GetCQEvent(raw *verbs.CompChannel, _ bool) (*verbs.CQ, error) {
	if err := c.dev.intercept(GetCQEvent); err != nil {
		return nil, err
	}
	c.net.lock()
	defer c.net.unlock()
	ch, err := find(GetCQEvent, c.channels, raw)
	if err != nil {
		return nil, err
	}
	for ch.events.len() > 0 {
		if q := ch.events.take(); !q.destroyed {
			q.unacknowledged++
			return &q.raw, nil
		}
	}
	return nil, errNoEvent
}

func (c *context) AckCQEvents(raw *verbs.CQ, events uint32) {
	c.net.lock()
	defer c.net.unlock()
	if q := c.cqs[raw]; q != nil {
		q.unacknowledged -= int(events)
	}
}
