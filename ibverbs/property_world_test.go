package ibverbs

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

const (
	propertySteps = 40
	slotSize      = 64
	// quiet is longer than any timer of the device or of this package.
	quiet = time.Minute
)

// propertyWorld is two hosts with random connections between them, inside a synctest bubble.
type propertyWorld struct {
	t       *testing.T
	book    book
	random  *rand.Rand
	network *memdev.Network
	sides   [2]*propertySide
	ends    []*propertyEnd
	// takers run until the devices close.
	takers sync.WaitGroup
}

type propertySide struct {
	device *memdev.Device
	pd     *PD
	cqs    []*CQ
	srq    *SRQ
}

// propertyEnd is a QP, which one goroutine drives.
type propertyEnd struct {
	*propertyWorld
	side     *propertySide
	random   *rand.Rand
	qp       *QP
	peer     *propertyEnd
	to       *AH
	memory   *MR
	used     int       // slots of memory; the first is for the peer
	requests []*booked // guarded by the book
}

// playProperty returns the broken promises of one seeded run, and how many requests ended in it.
func playProperty(t *testing.T, seed uint64, h quirks.Quirks, plant func(driver.Device) driver.Device) ([]string, int) {
	w := &propertyWorld{t: t, random: rand.New(rand.NewPCG(seed, 0)), network: memdev.Test(t, seed)}
	w.book.requests = map[uint64]*booked{}
	for i := range w.sides {
		w.sides[i] = w.newSide(h, plant)
	}
	for range 1 + w.random.IntN(3) {
		w.connect(h)
	}

	var actors sync.WaitGroup
	for _, e := range w.ends {
		actors.Go(e.act)
	}
	actors.Go(w.disturb)
	actors.Wait()

	// A QP that has failed gives everything back to those who merely wait.
	time.Sleep(quiet)
	for _, e := range w.ends {
		if !e.endedByError() && w.network.State(e.qp.QPN()) == verbs.IBV_QPS_ERR {
			w.book.settle(e, "on a failed QP")
		}
	}
	for _, e := range w.ends {
		e.drain()
	}
	time.Sleep(quiet)
	for _, e := range w.ends {
		w.book.settle(e, "after Drain")
	}
	for _, s := range w.sides {
		require.NoError(t, s.pd.Device().Close())
	}
	w.takers.Wait()
	return w.book.faults, w.book.ended
}

// endedByError reports whether a CQ's error stands for the end of its requests, which only Drain lists.
func (e *propertyEnd) endedByError() bool {
	for _, cq := range e.qp.cqs() {
		if _, err := cq.Poll(make([]Completion, 1)); err != nil {
			return true
		}
	}
	return false
}

func (w *propertyWorld) newSide(h quirks.Quirks, plant func(driver.Device) driver.Device) *propertySide {
	s := &propertySide{device: w.network.MustAdd(w.t, memdev.Config{Quirks: h})}
	opened, err := s.device.Host().Open(s.device.Name())
	require.NoError(w.t, err)
	if plant != nil {
		opened = plant(opened)
	}
	d, err := newDevice(opened, true, nil)
	require.NoError(w.t, err)
	s.pd, err = d.AllocPD()
	require.NoError(w.t, err)
	channel, err := d.CreateChannel(ChannelConfig{})
	require.NoError(w.t, err)
	for range 1 + w.random.IntN(2) {
		cq, err := d.CreateCQ(CQConfig{Channel: channel, Size: []int{0, 0, 0, 8}[w.random.IntN(4)]})
		require.NoError(w.t, err)
		s.cqs = append(s.cqs, cq)
		for range 1 + w.random.IntN(2) {
			random := rand.New(rand.NewPCG(w.random.Uint64(), 0))
			w.takers.Go(func() { w.take(random, cq, channel) })
		}
	}
	if d.Supports(FeatureSRQ) == nil {
		s.srq, err = s.pd.CreateSRQ(SRQConfig{Depth: 16})
		require.NoError(w.t, err)
	}
	return s
}

// take waits in every way, for a random time each, until the CQ has ended.
func (w *propertyWorld) take(random *rand.Rand, cq *CQ, channel *Channel) {
	for patience := time.Millisecond; ; patience += patience / 4 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Duration(1+random.Int64N(int64(patience))))
		buf := make([]Completion, 1+random.IntN(4))
		var n int
		var err error
		switch random.IntN(3) {
		case 0:
			n, err = cq.Wait(ctx, buf)
		case 1:
			err = cq.Drain(ctx, func(c Completion) error { w.book.finish(c); return nil })
		default:
			// The channel may blame another CQ.
			if _, n, _ = channel.Wait(ctx, buf); n == 0 {
				n, err = cq.Wait(ctx, buf)
			}
		}
		cancel()
		for _, c := range buf[:n] {
			w.book.finish(c)
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

func (w *propertyWorld) connect(h quirks.Quirks) {
	d := w.sides[0].pd.Device()
	var kinds []verbs.QPType
	for _, kind := range []verbs.QPType{verbs.IBV_QPT_RC, verbs.IBV_QPT_RC, verbs.IBV_QPT_RC, verbs.IBV_QPT_UC, verbs.IBV_QPT_UD, QPTypeSRD} {
		if d.Supports(featureOfType[kind]) == nil {
			kinds = append(kinds, kind)
		}
	}
	kind := kinds[w.random.IntN(len(kinds))]
	a, b := w.newEnd(w.sides[0], kind), w.newEnd(w.sides[1], kind)
	a.peer, b.peer = b, a
	for _, e := range []*propertyEnd{a, b} {
		var err error
		switch {
		case e.qp.takesDatagrams():
			e.to, err = e.qp.CreateAH(e.peer.qp.Endpoint(), Route{})
		case w.random.IntN(20) > 0:
			err = e.qp.Connect(e.peer.qp.Endpoint(), ConnectConfig{Timeout: 5 * time.Millisecond, RNRRetries: 6, RNRDelay: 10 * time.Millisecond})
		}
		require.NoError(w.t, err, "%+v", h)
	}
}

func (w *propertyWorld) newEnd(s *propertySide, kind verbs.QPType) *propertyEnd {
	e := &propertyEnd{propertyWorld: w, side: s, random: rand.New(rand.NewPCG(w.random.Uint64(), 0)), used: 1}
	config := QPConfig{
		Type: kind, SendDepth: 4 << w.random.IntN(3), RecvDepth: 4 << w.random.IntN(3),
		SendCQ: s.cqs[w.random.IntN(len(s.cqs))], RecvCQ: s.cqs[w.random.IntN(len(s.cqs))],
	}
	if kind == verbs.IBV_QPT_RC && w.random.IntN(4) == 0 {
		config.SRQ = s.srq
	}
	var err error
	e.qp, err = s.pd.CreateQP(config)
	require.NoError(w.t, err)
	e.memory, err = s.pd.Register(make([]byte, (4*propertySteps+1)*slotSize), RemoteRead|RemoteWrite)
	require.NoError(w.t, err)
	w.ends = append(w.ends, e)
	return e
}

// disturb injects the faults that concern a whole device.
func (w *propertyWorld) disturb() {
	for range w.random.IntN(4) {
		time.Sleep(time.Duration(w.random.Int64N(int64(30 * time.Millisecond))))
		d := w.sides[w.random.IntN(2)].device
		during := func(set func(bool), on bool) {
			set(on)
			time.Sleep(time.Duration(w.random.Int64N(int64(time.Millisecond << w.random.IntN(9)))))
			set(!on)
		}
		switch w.random.IntN(12) {
		case 0, 1:
			during(d.SetLink, false)
		case 2, 3:
			during(d.SetReachable, false)
		case 4, 5, 6:
			during(d.SetHolding, true)
		case 7, 8:
			during(d.SetPaused, true)
		case 9, 10:
			require.NoError(w.t, d.FailNext(verbs.IBV_WC_LOC_PROT_ERR))
		default:
			d.Fail()
		}
	}
}
