package promise

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// quiet is longer than any timer of the device or of package ibverbs.
const quiet = time.Minute

// world is two hosts with random connections between them, inside a synctest bubble.
type world struct {
	book
	t      *testing.T
	quirks quirks.Quirks
	random *rand.Rand
	sides  [2]*side
	ends   []*end
	ids    atomic.Uint64
	// takers run until the devices close.
	takers sync.WaitGroup
}

type side struct {
	device *memdev.Device
	pd     *ibverbs.PD
	cqs    []*ibverbs.CQ
	// sized has the CQs whose size the test chose, which alone may overrun.
	sized map[*ibverbs.CQ]bool
	srq   *ibverbs.SRQ
	// ringCQ is set if a ring keeps the SRQ filled.
	ringCQ *ibverbs.CQ
	// deepest is the depth of some queues, which a default CQ has to grow for.
	deepest int
	// lazy means that nobody polls until long after the posts, and serves that all its RC QPs use the SRQ.
	lazy, serves bool
	// loses means that the device may have discarded the completion of a message. The book's lock guards it.
	loses bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(1 + random.Int64N(int64(d)))
}

func (w *world) fork() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }

// play returns the record of one seeded run. plant, unless it is nil, comes between the package and each device.
func play(t *testing.T, seed uint64, q quirks.Quirks, plant func(driver.Device) driver.Device) *book {
	w := &world{t: t, quirks: q, random: rand.New(rand.NewPCG(seed, 0))}
	w.book = book{network: memdev.NewNetwork(seed), byBuffer: map[*byte]*request{}, classes: map[classKey]*class{}}
	latency := pick(w.random, 0, 100*time.Microsecond, 3*time.Millisecond)
	for i := range w.sides {
		w.sides[i] = w.newSide(latency, plant)
	}
	connections := 1 + w.random.IntN(3)
	if w.sides[0].serves || w.sides[1].serves {
		connections = 3
	}
	for range connections {
		w.connect()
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
		e.noteFailure()
	}
	w.settle("on a failed QP", func(r *request) bool { return r.life != nil && r.life.failed && r.mustEnd() })
	for _, e := range w.ends {
		e.finish()
	}
	time.Sleep(quiet)
	w.settle("after Drain", func(r *request) bool { return r.life != nil && r.mustEnd() })
	w.checkDelivery()

	for _, s := range w.sides {
		require.NoError(t, s.pd.Device().Close())
	}
	w.release("the device's Close", func() []*request { return w.requests })
	w.takers.Wait()
	time.Sleep(quiet)
	w.checkPoison()
	if err := w.network.Close(); err != nil {
		w.fail("%v", err)
	}
	return &w.book
}

type plantedHost struct {
	driver.Host
	plant func(driver.Device) driver.Device
}

func (h plantedHost) Open(name string) (driver.Device, error) {
	d, err := h.Host.Open(name)
	if err == nil && h.plant != nil {
		d = h.plant(d)
	}
	return d, err
}

func (w *world) newSide(latency time.Duration, plant func(driver.Device) driver.Device) *side {
	config := memdev.Config{Quirks: w.quirks, Latency: latency}
	config.Quirks.FixedCQSize = config.Quirks.FixedCQSize || w.random.IntN(4) == 0
	s := &side{sized: map[*ibverbs.CQ]bool{}, deepest: pick(w.random, 16, 1500), loses: w.quirks.OutlivesReset}
	s.lazy, s.serves = w.random.IntN(3) == 0, w.random.IntN(3) == 0
	if s.deepest == 16 { // a CQ holds one queue, so a few requests overrun one that was given more
		config.Adjust = func(attr *verbs.DeviceAttrEx, _ *verbs.PortAttr) {
			if attr.OrigAttr.MaxCQE = 16; w.quirks.HalfCQ {
				attr.OrigAttr.MaxCQE *= 2
			}
		}
	}
	s.device = w.network.MustAdd(w.t, config)
	s.device.ObserveMemory(w.observe)
	// This is ibverbstest's Host.Open, which has no option for a single quirk.
	d, err := hook.Get[ibverbs.Device, ibverbs.QP, ibverbs.Option]().Open(plantedHost{s.device.Host(), plant}, "")
	require.NoError(w.t, err)
	s.pd, err = d.AllocPD()
	require.NoError(w.t, err)
	channel, err := d.CreateChannel(ibverbs.ChannelConfig{})
	require.NoError(w.t, err)
	cqs := 1 + w.random.IntN(2)
	if s.serves { // with many, an SRQ's completions are polled out of order
		cqs *= 3
	}
	for range cqs {
		size := pick(w.random, 0, 0, 0, 0, 8)
		cq, err := d.CreateCQ(ibverbs.CQConfig{Channel: channel, Size: size})
		require.NoError(w.t, err)
		s.cqs, s.sized[cq] = append(s.cqs, cq), size != 0
	}
	for _, cq := range s.cqs {
		for range 1 + w.random.IntN(2) {
			random := w.fork()
			w.takers.Go(func() { w.take(random, s, cq, channel) })
		}
	}
	if d.Supports(ibverbs.FeatureSRQ) == nil {
		s.srq, err = s.pd.CreateSRQ(ibverbs.SRQConfig{Depth: pick(w.random, 16, 16, s.deepest)})
		require.NoError(w.t, err)
	}
	if s.srq != nil && w.random.IntN(4) == 0 {
		s.ringCQ = s.cqs[0]
		ring, err := s.srq.CreateRecvRing(s.ringCQ, 4, slotSize)
		require.NoError(w.t, err)
		random := w.fork()
		w.takers.Go(func() { w.consume(random, ring, true) })
	}
	return s
}

// take waits in every way, for a random time each, until the CQ has ended.
// Some takers never give up, and so show a lost wake-up.
func (w *world) take(random *rand.Rand, s *side, cq *ibverbs.CQ, channel *ibverbs.Channel) {
	if s.lazy {
		time.Sleep(upTo(random, time.Second))
	}
	for patience := pick(random, time.Millisecond, 1000*quiet); ; patience += patience / 4 {
		ctx, cancel := context.WithTimeout(context.Background(), upTo(random, patience))
		patience = min(patience, 1000*quiet)
		buf := make([]ibverbs.Completion, 1+random.IntN(4))
		var n int
		var err error
		switch random.IntN(3) {
		case 0:
			n, err = cq.Wait(ctx, buf)
		case 1:
			err = cq.Drain(ctx, func(c ibverbs.Completion) error { w.finish(s, c); return nil })
		default:
			// The channel may blame another CQ.
			if _, n, _ = channel.Wait(ctx, buf); n == 0 {
				n, err = cq.Wait(ctx, buf)
			}
		}
		cancel()
		for _, c := range buf[:n] {
			w.finish(s, c)
		}
		if errors.Is(err, ibverbs.ErrOverrun) {
			if w.locked(func() { s.loses = true }); !s.sized[cq] {
				w.fail("a default CQ overran: %v", err)
			}
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return
		}
	}
}

func (w *world) connect() {
	var kinds []verbs.QPType
	for _, kind := range []struct {
		verbs.QPType
		ibverbs.Feature
	}{
		{verbs.IBV_QPT_RC, ibverbs.FeatureRC}, {verbs.IBV_QPT_RC, ibverbs.FeatureRC}, {verbs.IBV_QPT_RC, ibverbs.FeatureRC},
		{verbs.IBV_QPT_UC, ibverbs.FeatureUC}, {verbs.IBV_QPT_UD, ibverbs.FeatureUD}, {ibverbs.QPTypeSRD, ibverbs.FeatureSRD},
		{ibverbs.QPTypeDCI, ibverbs.FeatureDC}, {ibverbs.QPTypeDCI, ibverbs.FeatureDC},
	} {
		if w.sides[0].pd.Device().Supports(kind.Feature) == nil {
			kinds = append(kinds, kind.QPType)
		}
	}
	if w.sides[1].serves && kinds[0] == verbs.IBV_QPT_RC { // only RC and DC get the SRQ
		kinds = slices.DeleteFunc(kinds, func(kind verbs.QPType) bool {
			return kind == verbs.IBV_QPT_UC || kind == verbs.IBV_QPT_UD
		})
	}
	kind := pick(w.random, kinds...)
	peerKind := kind
	if kind == ibverbs.QPTypeDCI {
		peerKind = ibverbs.QPTypeDCT
	}
	a, b := w.newEnd(w.sides[0], kind), w.newEnd(w.sides[1], peerKind)
	a.peer, b.peer = b, a
	for _, e := range []*end{a, b} {
		if e.addressed() || w.random.IntN(20) > 0 {
			require.NoError(w.t, e.aim())
		}
	}
}

// disturb injects the faults that concern a whole device.
func (w *world) disturb() {
	for range w.random.IntN(4) {
		time.Sleep(upTo(w.random, 30*time.Millisecond))
		s := pick(w.random, w.sides[:]...)
		d, mayLose := s.device, func() { w.locked(func() { s.loses = true }) }
		during := func(set func(bool), on bool) {
			set(on)
			time.Sleep(upTo(w.random, time.Millisecond<<w.random.IntN(9)))
			set(!on)
		}
		switch w.random.IntN(12) {
		case 0, 1:
			during(d.SetLink, false)
		case 2, 3:
			during(d.SetReachable, false)
		case 4, 5, 6:
			mayLose()
			during(d.SetHolding, true)
		case 7, 8:
			during(d.SetPaused, true)
		case 9, 10:
			require.NoError(w.t, d.FailNext(verbs.IBV_WC_LOC_PROT_ERR))
		default:
			mayLose()
			d.Fail()
		}
	}
}
