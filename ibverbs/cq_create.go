package ibverbs

import (
	"cmp"
	"errors"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// CQConfig describes a CQ.
type CQConfig struct {
	// Size must cover every request that can be outstanding on the CQ's
	// queues, signalled or not. By default the CQ sees to that: it grows with
	// its QPs, and where it cannot, a post that it has no room for gives
	// [ErrQueueFull].
	Size int
	// Channel is a group to join. By default the CQ has a descriptor of its own.
	Channel *Channel
	Mode    Mode
	// Spin is how long an [Adaptive] wait polls. The default is 50µs.
	Spin time.Duration
	// SolicitedOnly wakes a parked waiter only for a failure or for a message
	// sent with [Solicited]. It then gets the earlier completions too. A device
	// that lacks this wakes it for every completion.
	SolicitedOnly bool
	// Vector selects the interrupt for the CQ's events, below [Device.Vectors].
	Vector int
	// Extended polls with the extended verbs, unless the provider lacks them or
	// is known to get them wrong.
	Extended bool
	// Timestamps makes an extended CQ that reports [Completion.Timestamp], or fails.
	Timestamps bool
}

// CreateCQ creates a completion queue.
func (d *Device) CreateCQ(config CQConfig) (*CQ, error) {
	cq, err := use(d, func() (*CQ, error) { return d.createCQ(config) })
	return cq, during("create CQ", err)
}

func (d *Device) createCQ(config CQConfig) (*CQ, error) {
	spin, err := config.Mode.spinTime(config.Spin)
	if err := cmp.Or(err, inRange("Size", config.Size, d.attr.OrigAttr.MaxCQE)); err != nil {
		return nil, err
	}
	if vectors := max(int(d.driver.Context().NumCompVectors), 1); config.Vector < 0 || config.Vector >= vectors {
		return nil, invalid("Vector is %d, and %s has 0 to %d", config.Vector, d.name, vectors-1)
	}
	cq := &CQ{spin: spin, channel: config.Channel, room: room{protected: config.Size == 0}}
	switch {
	case cq.channel != nil:
		err = d.owns("Channel", cq.channel)
	case config.Mode == BusyPoll:
		cq.channel, err = d.newChannel(nil, false)
	default:
		cq.channel, err = d.createChannel()
	}
	if err != nil {
		return nil, err
	}
	err = do(cq.channel, func() (err error) {
		cq.hw, err = d.driver.CreateCQ(driver.CQConfig{
			Size: cmp.Or(config.Size, d.defaultCQSize()), Vector: config.Vector, Channel: cq.channel.raw,
			Extended: config.Extended, Timestamps: config.Timestamps,
		})
		if err == nil {
			cq.chooseCalls(d)
			cq.start(config.SolicitedOnly, true)
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, cq.channel.closeIfUnused())
	}
	return cq, nil
}

func (cq *CQ) chooseCalls(d *Device) {
	if cq.hw.Completions == nil {
		cq.callStack = d.newCallStack(quirks.Poll)
	}
	if cq.hw.Ex != nil {
		cq.extended = pollex.New(cq.hw.Ex)
		cq.extended.Optional = cq.hw.Fields & pollex.Timestamp
		if cq.hw.Unlocked != nil {
			cq.extended.Use(*cq.hw.Unlocked)
		}
	}
}

// expectDatagrams has an extended CQ read where a message came from. The CQ's lock is held.
func (cq *CQ) expectDatagrams() {
	if cq.extended != nil {
		cq.extended.Optional |= cq.hw.Fields & (pollex.Source | pollex.LIDs)
	}
}

func (d *Device) defaultCQSize() int {
	size := defaultCQSize
	if d.quirks.FixedCQSize {
		size = fixedCQSize
	}
	return min(size, cmp.Or(int(d.attr.OrigAttr.MaxCQE), size))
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

// AdoptCQ drains a CQ that was made on the device's context through package
// verbs. Only Mode, Spin and SolicitedOnly of config apply, and a CQ without a
// channel needs [BusyPoll]. It is like a CQ whose [CQ.Raw] was called.
//
// Until Close, every event on the CQ's channel is read and acknowledged here,
// so adopt all the CQs that share it. Close leaves the CQ and its channel for
// the caller to destroy.
func (d *Device) AdoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	cq, err := use(d, func() (*CQ, error) {
		d.raw.Lock()
		defer d.raw.Unlock()
		return d.adoptCQ(raw, config)
	})
	return cq, during("adopt CQ", err)
}

func (d *Device) adoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	spin, err := config.Mode.spinTime(config.Spin)
	switch {
	case err != nil:
		return nil, err
	case raw == nil || raw.Context != d.driver.Context():
		return nil, invalid("the CQ was not made on this device's context")
	case lookUp(d, d.cqs, raw) != nil:
		return nil, invalid("the CQ is already in use by this package")
	case raw.Channel == nil && config.Mode != BusyPoll:
		return nil, invalid("the CQ has no channel, so its Mode must be BusyPoll")
	}
	cq := &CQ{hw: driver.CQ{Raw: raw}, spin: spin, exposed: true}
	start := func() error {
		cq.start(config.SolicitedOnly, false)
		return nil
	}
	if cq.channel = lookUp(d, d.channels, raw.Channel); cq.channel != nil {
		err := do(cq.channel, start)
		if err == nil {
			return cq, nil
		}
		if err != ErrClosed || !cq.channel.implicit {
			return nil, err
		}
		_ = cq.channel.Close() // it is closing with its last CQ, whose caller gets any error
	}
	if cq.channel, err = d.newChannel(raw.Channel, false); err != nil {
		return nil, err
	}
	return cq, start()
}

// start puts a new CQ into service.
func (cq *CQ) start(solicitedOnly, owned bool) {
	d := cq.channel.node.device
	cq.room.size, cq.room.srqs, cq.qps = int(cq.hw.Raw.CQE), map[*SRQ]int{}, map[uint32]*QP{}
	cq.ringSRQs = map[*SRQ]struct{}{}
	cq.node.link(lifetime.Spec{Rank: rankCQ, Destroy: func() error { return cq.destroy(owned) }, Release: cq.release}, cq.channel)
	// A waiter on the channel may arm the CQ as soon as it is a member, and the
	// event must find it registered.
	cq.channel.queues.Add(cq, notifier{cq}, solicitedOnly, func(q *drain.Queue[*CQ]) {
		cq.queue = q
		register(d, d.cqs, cq.hw.Raw, cq)
	})
	if err := d.Err(); err != nil { // it failed before it knew of cq
		failCQs(err, cq)
	}
}
