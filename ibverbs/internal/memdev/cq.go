package memdev

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

type cq struct {
	raw     verbs.CQ
	ctx     *context
	channel *channel
	entries fifo[entry]
	// size and used leave out the entries of dropped accounts, which a poll skips.
	size, used     int
	qps            int
	unacknowledged int

	armed, solicitedOnly, overrun, destroyed bool
}

// entry is a completion, and the slots of its work queue that polling it frees.
type entry struct {
	wc        verbs.WC
	account   *account
	slots     uint32
	solicited bool
}

// account ties a work queue to its CQ, from one reset to the next.
type account struct {
	cq *cq
	// used counts the slots that are taken. For a QP on an SRQ it is the SRQ's.
	used *uint32
	// What the CQ has of it: so many entries, which free so many slots.
	entries int
	slots   uint32
	dropped bool
}

func (c *context) WallClock(uint64) (uint64, error) {
	return 0, fmt.Errorf("%w: the device has no wall clock", errors.ErrUnsupported)
}

func (c *context) CreateCQ(config driver.CQConfig) (driver.CQ, error) {
	return create(c, CreateCQ, func() (made driver.CQ, err error) {
		q := &cq{ctx: c, raw: verbs.CQ{Context: &c.raw, Channel: config.Channel}}
		switch err := c.checkCQSize(CreateCQ, config.Size, 1); {
		case err != nil:
			return made, err
		case config.Timestamps:
			return made, fmt.Errorf("timestamps on %s: %w", c.Name(), errors.ErrUnsupported)
		case config.Vector < 0 || config.Vector >= compVectors:
			return made, refuse(CreateCQ, syscall.EINVAL, "there is no vector %d", config.Vector)
		case config.Channel != nil:
			if q.channel, err = find(CreateCQ, c.channels, config.Channel); err != nil {
				return made, err
			}
			q.channel.cqs++
		}
		q.setSize(config.Size)
		c.cqs[&q.raw] = q
		return driver.CQ{Raw: &q.raw, Completions: q}, nil
	})
}

// setSize with the quirk HalfCQ doubles the size, as bnxt_re does, and holds half of what it reports.
func (q *cq) setSize(size int) {
	q.size, q.raw.CQE = size, int32(size)
	if d := q.ctx.dev; d.config.Quirks.HalfCQ {
		q.raw.CQE = min(2*q.raw.CQE, d.attr.OrigAttr.MaxCQE)
		q.size = int(q.raw.CQE / 2)
	}
}

func (c *context) checkCQSize(verb Verb, size, least int) error {
	if most := int(c.dev.attr.OrigAttr.MaxCQE); size < least || size > most {
		return refuse(verb, syscall.EINVAL, "the size is %d, not from %d to %d", size, least, most)
	}
	return nil
}

func (c *context) ResizeCQ(handle driver.CQ, size int) error {
	return with(c, ResizeCQ, c.cqs, handle.Raw, func(q *cq) error {
		if c.dev.config.Quirks.FixedCQSize {
			return refuse(ResizeCQ, syscall.EOPNOTSUPP, "the provider cannot resize a CQ")
		}
		if err := c.checkCQSize(ResizeCQ, size, max(q.used, 1)); err != nil {
			return err
		}
		q.setSize(size)
		return nil
	})
}

func (c *context) ModifyCQ(handle driver.CQ, _ *verbs.ModifyCQAttr) error {
	return with(c, ModifyCQ, c.cqs, handle.Raw, func(*cq) error {
		return refuse(ModifyCQ, syscall.EOPNOTSUPP, "the device does not moderate events")
	})
}

func (c *context) DestroyCQ(handle driver.CQ) error {
	return destroy(c, DestroyCQ, c.cqs, handle.Raw, func(q *cq) error {
		if err := inUse(DestroyCQ, q.qps, "work queues"); err != nil {
			return err
		}
		if q.unacknowledged != 0 {
			return refuse(DestroyCQ, syscall.EBUSY, "events read less events acknowledged is %d, on which libibverbs hangs", q.unacknowledged)
		}
		for q.entries.len() > 0 {
			q.next() // gives an SRQ its slots back
		}
		if q.destroyed = true; q.channel != nil {
			q.channel.cqs--
		}
		return nil
	})
}

// enter starts a data-path verb. Unless it fails, the network is locked.
func (q *cq) enter(verb Verb) error {
	if err := q.ctx.dev.intercept(verb); err != nil {
		return err
	}
	q.ctx.net.lock()
	if q.destroyed {
		return q.ctx.useAfterFree(verb)
	}
	return nil
}

func (q *cq) Poll(wcs []verbs.WC) (n int, err error) {
	if err := q.enter(PollCQ); err != nil {
		return 0, err
	}
	for n < len(wcs) && q.entries.len() > 0 {
		if wc := q.next(); wc != nil {
			wcs[n] = *wc
			n++
		}
	}
	q.ctx.dev.counts.Completions += uint64(n)
	q.ctx.net.unlock()
	return n, nil
}

// next removes the first entry. It returns nil for one that was dropped.
func (q *cq) next() *verbs.WC {
	e := q.entries.pop()
	if e.account.dropped {
		return nil
	}
	*e.account.used -= e.slots
	e.account.slots -= e.slots
	e.account.entries--
	q.used--
	return &e.wc
}

// Arm asks for one event, for a completion that is yet to come.
func (q *cq) Arm(solicitedOnly bool) error {
	if err := q.enter(ArmCQ); err != nil {
		return err
	}
	defer q.ctx.net.unlock()
	if d := q.ctx.dev; solicitedOnly && d.lacks(quirks.SolicitedOnly) {
		if d.config.IWARP {
			return nil // siw accepts it, and no event comes
		}
		return refuse(ArmCQ, syscall.EOPNOTSUPP, "the provider cannot arm for solicited completions")
	}
	q.armed, q.solicitedOnly = true, solicitedOnly && (!q.armed || q.solicitedOnly)
	return nil
}

// add reports false if the CQ has overrun, which is for good.
func (q *cq) add(e *entry) bool {
	if !q.overrun && q.used == q.size {
		q.overrun = true
		q.ctx.raise(event{Type: verbs.IBV_EVENT_CQ_ERR, CQ: &q.raw})
	}
	if q.overrun {
		return false
	}
	*q.entries.extend() = *e
	e.account.slots += e.slots
	e.account.entries++
	q.used++
	if q.armed && q.channel != nil && (e.solicited || !q.solicitedOnly) {
		q.armed = false
		q.channel.events.push(q)
		q.channel.Interrupt()
	}
	return true
}

// shuffleLast may move the newest entry ahead of a few others of its work queue.
func (q *cq) shuffleLast() {
	for i := q.entries.len() - 1; i > 0 && q.entries.at(i-1).account == q.entries.at(i).account && q.ctx.net.random.IntN(2) == 0; i-- {
		q.entries.swap(i-1, i)
	}
}

// drop removes an account's entries, in constant time on average.
func (a *account) drop() {
	q := a.cq
	a.dropped = true
	*a.used -= a.slots
	if q.used -= a.entries; q.entries.len() <= 2*q.used {
		return
	}
	for range q.entries.len() {
		if e := q.entries.take(); !e.account.dropped {
			q.entries.push(e)
		}
	}
}
