package ibverbs

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/drain"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// CQ is a completion queue. Any number of goroutines may take completions from
// it, and each completion goes to one of them.
type CQ struct {
	core queue.CQ // first: see Poll
	// hw is the first of the device's CQs, and any others are made from config.
	hw     driver.CQ
	config driver.CQConfig
	// moderation is nil unless it was set. The core's lock guards it.
	moderation *verbs.ModifyCQAttr

	node    node
	spin    time.Duration
	channel *Channel
	queue   *drain.Queue[*CQ]
}

// CQConfig describes a CQ.
type CQConfig struct {
	// Size must cover every request that can be outstanding on the CQ's
	// queues, signalled or not. By default the CQ sees to that: it grows as
	// each QP is made, and cannot overrun.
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

// CreateCQ creates a completion queue. It calls ibv_create_cq.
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
	cq := &CQ{spin: spin, channel: config.Channel}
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
	cq.config = driver.CQConfig{
		Size: cmp.Or(config.Size, d.defaultCQSize()), Vector: config.Vector, Channel: cq.channel.raw,
		Extended: config.Extended, Timestamps: config.Timestamps,
	}
	if config.Size == 0 {
		cq.core.Grow(supplier{cq})
	}
	err = do(cq.channel, func() (err error) {
		if cq.hw, err = d.driver.CreateCQ(cq.config); err != nil {
			return err
		}
		if cq.hw.Completions == nil {
			d.chooseStack(&cq.core.Stack, quirks.Poll)
		}
		cq.start(config.SolicitedOnly, true)
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, cq.channel.closeIfUnused())
	}
	return cq, nil
}

// defaultCQSize is larger where growing takes another CQ, which each poll must look at.
func (d *Device) defaultCQSize() int {
	size := 256
	if d.quirks.FixedCQSize {
		size = 1024
	}
	return min(size, cmp.Or(int(d.attr.OrigAttr.MaxCQE), size))
}

func (d *Device) cqRules() queue.CQRules {
	h := &d.quirks
	return queue.CQRules{
		MaxSize: int(d.attr.OrigAttr.MaxCQE), Resizes: !h.FixedCQSize, Half: h.HalfCQ,
		MislabelsInvalidation: h.MislabelsInvalidation, FailsOnStale: h.UnsafeReset,
	}
}

// start puts a new CQ into service.
func (cq *CQ) start(solicitedOnly, owned bool) {
	d := cq.channel.node.device
	cq.core.Init(cq.hw, d.cqRules(), func() { cq.queue.Wake() })
	cq.node.link(lifetime.Spec{Rank: rankCQ, Destroy: func() error { return cq.destroy(owned) }, Release: cq.release}, cq.channel)
	// A waiter on the channel may arm the CQ as soon as it is a member, and the
	// event must find it registered.
	cq.channel.queues.Add(cq, notifier{cq}, solicitedOnly, func(q *drain.Queue[*CQ]) {
		cq.queue = q
		register(d, d.cqs, cq.hw.Raw, cq)
	})
	// Arming for everything would end the reason to wait solicited-only.
	if solicitedOnly && d.quirks.FailuresAreUnsolicited && d.armsSolicitedOnly() {
		cq.queue.Patrol(cq.core.LookForFailures)
	}
	if err := d.Err(); err != nil { // it failed before it knew of cq
		failCQs(err, cq)
	}
}

// CQStats counts what a CQ has done. While waiters are stalled, Arms minus
// Events is 1 if the CQ is armed and the device has had nothing to say.
type CQStats struct {
	// Polls counts the polls of the device, and Completions what they returned.
	Polls, Completions uint64
	// Arms counts the requests for an event, Events those read, and Acked those acknowledged.
	Arms, Events, Acked uint64
	// EmptyWakeups counts the times that a waiter woke and found nothing for it.
	EmptyWakeups uint64
	// FoundAfterArm counts the polls after arming that found work, for which
	// there might have been no event.
	FoundAfterArm uint64
	// Failed counts the requests that ended here with an error or were flushed.
	Failed uint64
	// Buffered is how many completions have left the device and wait to be taken.
	Buffered int
	// LastError is what failed the CQ, or else the latest failure that was not a flush.
	LastError error
}

// Stats returns the CQ's counters. It works after Close too.
func (cq *CQ) Stats() CQStats {
	if made(cq) != nil {
		return CQStats{}
	}
	waits, s := cq.queue.Stats(), cq.core.Stats()
	return CQStats{
		Polls: s.Polls, Completions: s.Completions, Failed: s.Failed, Buffered: s.Buffered,
		LastError: cmp.Or(s.Failure, asCompletion(&s.LastFailure).Err()),
		Arms:      waits.Arms, Events: waits.Events, Acked: waits.Acked, EmptyWakeups: waits.EmptyWakeups, FoundAfterArm: waits.FoundAfterArm,
	}
}

// Size returns how many completions the CQ holds, which may be more than was
// asked for. A CQ of the default size grows with its QPs.
func (cq *CQ) Size() int {
	cq.core.Lock()
	defer cq.core.Unlock()
	return cq.core.Size()
}

// Extended reports whether the CQ is polled with the extended verbs.
func (cq *CQ) Extended() bool { return cq.hw.Ex != nil }

// Moderate makes the device hold back an event until count completions have
// arrived or period has passed. Zeros turn that off. It calls ibv_modify_cq.
func (cq *CQ) Moderate(count int, period time.Duration) error {
	micros := int(period.Round(time.Microsecond).Microseconds())
	err := errors.Join(inRange("the count", count, math.MaxUint16), inRange("the period in µs", micros, math.MaxUint16))
	if err == nil && count > 1 && micros == 0 {
		err = invalid("a count needs a period, or the last completions of a burst raise no event")
	}
	if err != nil {
		return during("moderate CQ", err)
	}
	attr := &verbs.ModifyCQAttr{AttrMask: verbs.IBV_CQ_ATTR_MODERATE, Moderate: verbs.ModerateCQ{CQCount: uint16(count), CQPeriod: uint16(micros)}}
	return during("moderate CQ", do(cq, func() error {
		cq.core.Lock()
		defer cq.core.Unlock()
		for _, hw := range cq.core.Devices() {
			if err := cq.node.device.driver.ModifyCQ(hw, attr); err != nil {
				return err
			}
		}
		cq.moderation = attr
		return nil
	}))
}

// Close closes the CQ and its QPs, and discards the completions that were not
// taken. Waiters get [ErrClosed].
func (cq *CQ) Close() error {
	if err := closeObject(cq); err != nil {
		return err
	}
	return cq.channel.closeIfUnused()
}

func (cq *CQ) destroy(owned bool) error {
	d := cq.node.device
	return cq.queue.Detach(func() error {
		cq.core.Lock()
		defer cq.core.Unlock()
		cq.core.Release(cq.node.endCause())
		return cq.core.Destroy(func(hw driver.CQ) error {
			if unregister(d, d.cqs, hw.Raw); !owned {
				return nil
			}
			return d.destroyed(d.driver.DestroyCQ(hw))
		})
	})
}

func (cq *CQ) release() {
	cq.core.Lock()
	cq.core.Release(ErrClosed)
	cq.core.Unlock()
	cq.queue.Remove()
}

func (cq *CQ) bufferAll() {
	cq.core.Lock()
	defer cq.core.Unlock()
	cq.core.BufferAll()
}

func (cq *CQ) droppedBy(sink *queue.Sink) error {
	cq.core.Lock()
	defer cq.core.Unlock()
	return sink.Dropped()
}

// closeSink ends the waits of a ring or a window.
func (cq *CQ) closeSink(q *queue.Work, sink *queue.Sink) {
	q.Detach(sink)
	cq.core.Lock()
	defer cq.core.Unlock()
	sink.Drop(ErrClosed)
	if !q.IsShared() {
		q.Progress.Wake()
	}
}

// reserve finds room for n requests, or for an SRQ's.
func (cq *CQ) reserve(n uint32, shared *queue.Shared) (*queue.Reservation, error) {
	room, added, err := cq.core.Reserve(int(n), shared)
	if added {
		cq.queue.Rearm()
	}
	return room, err
}

// supplier is how a CQ of the default size grows.
type supplier struct{ cq *CQ }

func (s supplier) Resize(hw driver.CQ, size int) error {
	return s.cq.node.device.driver.ResizeCQ(hw, size)
}

func (s supplier) Add(size int) (driver.CQ, error) {
	d, config := s.cq.node.device, s.cq.config
	config.Size = size
	hw, err := d.driver.CreateCQ(config)
	if err != nil {
		return hw, err
	}
	if s.cq.moderation != nil {
		_ = d.driver.ModifyCQ(hw, s.cq.moderation) // without it there are only more events
	}
	register(d, d.cqs, hw.Raw, s.cq)
	return hw, nil
}

// notifier is a CQ as package drain sees it.
type notifier struct{ cq *CQ }

// armsSolicitedOnly is false for siw, which accepts that and then raises no event. Other providers that lack it refuse.
func (d *Device) armsSolicitedOnly() bool {
	return d.transport != verbs.IBV_TRANSPORT_IWARP || d.quirks.Lacks&quirks.SolicitedOnly == 0
}

func (n notifier) Arm(solicitedOnly bool) error {
	core, d := &n.cq.core, n.cq.node.device
	core.Lock()
	defer core.Unlock()
	direct := d.direct&quirks.Arm != 0
	if solicitedOnly && d.armsSolicitedOnly() && core.Arm(true, direct) == nil {
		return nil
	}
	return d.postError(core.Arm(false, direct)) // waking too often is harmless
}

func (n notifier) Ack(uint32) {
	n.cq.core.Lock()
	defer n.cq.core.Unlock()
	n.cq.core.Acknowledge(n.cq.node.device.driver.AckCQEvents)
}

// notified counts an event of one of the device's CQs.
func (cq *CQ) notified(raw *verbs.CQ) *drain.Queue[*CQ] {
	cq.core.Lock()
	defer cq.core.Unlock()
	cq.core.CountEvent(raw)
	return cq.queue
}

// failCQs ends the waits on some CQs, once they have taken what had completed.
// The error ends every other request too, so the QPs are stopped before anybody sees it.
func failCQs(cause error, cqs ...*CQ) {
	var owners []queue.Owner
	for _, cq := range cqs {
		owners = append(owners, cq.core.Abandon(cause)...)
	}
	for _, owner := range owners {
		qpOf(owner).stopNow(cause)
	}
	for _, cq := range cqs {
		cq.core.Fail(cause)
	}
}

func (cq *CQ) overrun() {
	failCQs(fmt.Errorf("%w (IBV_EVENT_CQ_ERR): its %d entries must cover every request that can be outstanding on its queues",
		ErrOverrun, cq.Size()), cq)
}
