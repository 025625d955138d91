package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// CQConfig describes a CQ.
type CQConfig struct {
	// Size must cover every request that can be outstanding on the CQ's
	// queues, signalled or not, and one more a queue for [QP.Drain]. The
	// default is 256.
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
	cq, err := useAlone(&d.node, func() (*CQ, error) { return d.createCQ(config) })
	return cq, during("create CQ", err)
}

func (d *Device) createCQ(config CQConfig) (*CQ, error) {
	config.Size = cmp.Or(config.Size, 256)
	spin, err := config.Mode.spinTime(config.Spin)
	if err := cmp.Or(err, inRange("Size", config.Size, d.attr.OrigAttr.MaxCQE)); err != nil {
		return nil, err
	}
	if vectors := max(int(d.raw.NumCompVectors), 1); config.Vector < 0 || config.Vector >= vectors {
		return nil, invalid("Vector is %d, and %s has 0 to %d", config.Vector, d.name, vectors-1)
	}
	cq := &CQ{spin: spin, timestamps: config.Timestamps, channel: config.Channel}
	switch {
	case cq.channel != nil && cq.channel.node.device != d:
		err = invalid("the Channel belongs to another device")
	case cq.channel != nil:
		err = cq.channel.node.usable()
	case config.Mode == BusyPoll:
		cq.channel, err = d.newChannel(nil, false)
	default:
		cq.channel, err = d.createChannel()
	}
	if err != nil {
		return nil, err
	}
	if err := d.createRawCQ(cq, config); err != nil {
		return nil, errors.Join(err, cq.channel.closeIfUnused())
	}
	cq.lane = d.newLane(provider.Poll)
	cq.start(config.SolicitedOnly, true)
	return cq, nil
}

func (d *Device) createRawCQ(cq *CQ, config CQConfig) (err error) {
	if config.Extended || config.Timestamps {
		if cq.ex, err = d.createExtendedCQ(cq.channel.raw, config); err == nil {
			cq.raw = verbs.CQExToCQ(cq.ex)
			return nil
		}
		// Providers refuse a field that they lack with either code.
		if !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
		if config.Timestamps {
			return fmt.Errorf("timestamps on %s: %w: %w", d.name, errors.ErrUnsupported, err)
		}
	}
	cq.raw, err = verbs.CreateCQ(d.raw, int32(config.Size), 0, cq.channel.raw, int32(config.Vector))
	return err
}

func (d *Device) createExtendedCQ(channel *verbs.CompChannel, config CQConfig) (*verbs.CQEx, error) {
	if d.provider.FaultyExtendedPoll() {
		return nil, fmt.Errorf("%w: rxe's extended polling is faulty before rdma-core 59", errors.ErrUnsupported)
	}
	attr := verbs.CQInitAttrEx{
		CQE: uint32(config.Size), Channel: channel, CompVector: uint32(config.Vector), WCFlags: verbs.IBV_WC_STANDARD_FLAGS,
	}
	if config.Timestamps {
		attr.WCFlags |= verbs.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
	}
	return verbs.CreateCQEx(d.raw, &attr)
}

// AdoptCQ drains a CQ that was made on the device's context through package
// verbs. Only Mode, Spin and SolicitedOnly of config apply, and a CQ without a
// channel needs [BusyPoll].
//
// Until Close, every event on the CQ's channel is read and acknowledged here,
// so adopt all the CQs that share it. Close leaves the CQ and its channel for
// the caller to destroy.
func (d *Device) AdoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	cq, err := useAlone(&d.node, func() (*CQ, error) { return d.adoptCQ(raw, config) })
	return cq, during("adopt CQ", err)
}

func (d *Device) adoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	spin, err := config.Mode.spinTime(config.Spin)
	switch {
	case err != nil:
		return nil, err
	case raw == nil || raw.Context != d.raw:
		return nil, invalid("the CQ was not made on this device's context")
	case lookUp(d, d.cqs, raw) != nil:
		return nil, invalid("the CQ is already in use by this package")
	case raw.Channel == nil && config.Mode != BusyPoll:
		return nil, invalid("the CQ has no channel, so its Mode must be BusyPoll")
	}
	cq := &CQ{raw: raw, spin: spin, exposed: true}
	for _, c := range keys(d, d.channels) {
		if raw.Channel != nil && c.raw == raw.Channel {
			cq.channel = c
		}
	}
	if cq.channel == nil {
		if cq.channel, err = d.newChannel(raw.Channel, false); err != nil {
			return nil, err
		}
	}
	cq.start(config.SolicitedOnly, false)
	return cq, nil
}

// start puts a new CQ into service.
func (cq *CQ) start(solicitedOnly, owned bool) {
	d := cq.channel.node.device
	cq.size, cq.plain = int(cq.raw.CQE), cq.ex == nil
	if cq.mislabels = d.provider.MislabelsInvalidation(); cq.mislabels {
		cq.startInspecting()
	}
	cq.qps, cq.lead = map[uint32]*QP{}, make(chan struct{}, 1)
	cq.node.release = cq.release
	cq.node.link(rankCQ, func() error { return cq.destroy(owned) }, &cq.channel.node)
	// A waiter on the channel may arm the CQ as soon as it is a member, and the
	// event must find it registered.
	cq.channel.queues.Add(cq, notifier{cq}, solicitedOnly, func(q *drain.Queue[*CQ]) {
		cq.queue = q
		register(d, d.cqs, cq.raw, cq)
	})
}
