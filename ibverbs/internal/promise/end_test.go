package promise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// end is one end of a connection, which one goroutine drives through a series of QPs.
type end struct {
	*world
	side   *side
	random *rand.Rand
	config ibverbs.QPConfig
	// alone means that its CQ has no taker, so that only its own waits poll.
	alone bool
	// ringed means that a ring posts its receives.
	ringed bool
	qp     *ibverbs.QP
	life   *life
	// stopped means that the device is said to be done with the QP. The book's lock guards it.
	stopped bool

	peer     *end
	endpoint atomic.Pointer[ibverbs.Endpoint]
	// peerChanged says that the peer has a new endpoint.
	peerChanged atomic.Bool
	connected   bool
	to          *ibverbs.AH

	memory
	numbering
	// abandoned has the waits that were given up, each as a way to take it up again.
	abandoned []func(context.Context) error
}

// life is a QP from its creation or reset to its next reset or its Close. The book's lock guards it.
type life struct {
	qp       *ibverbs.QP
	kind     verbs.QPType
	qpn      uint32
	reliable bool
	requests []*request
	// signalsMore means that the package may signal an unsignalled send in secret.
	signalsMore bool
	// forgets means that a send which its unreliable QP never sent looks like one that the network lost.
	forgets bool
	// failed is the device's view, and known is whether the package knows too.
	failed, known bool
	// dropped means that it ended without Drain.
	dropped bool
}

func (l *life) String() string {
	if l == nil {
		return "the SRQ"
	}
	return fmt.Sprintf("%v %#x", l.kind, l.qpn)
}

// mustEnd reports whether a request of a QP that has stopped is owed a completion.
func (r *request) mustEnd() bool {
	l := r.life
	switch {
	case l.dropped:
		return false
	case !r.unsignaled:
		return true
	case !l.known:
		return false
	case !r.mayHaveSucceeded() && !l.forgets:
		return true
	}
	// It is flushed all the same, unless a later request has shown that it succeeded.
	later := l.requests[slices.Index(l.requests, r)+1:]
	return !l.signalsMore && count(later, func(r *request) bool { return !r.recv }) == 0
}

func (w *world) newEnd(s *side, kind verbs.QPType) *end {
	e := &end{world: w, side: s, random: w.fork(), alone: w.random.IntN(5) == 0 && kind != ibverbs.QPTypeDCT && !s.lazy}
	e.config = ibverbs.QPConfig{
		Type: kind, SendDepth: 4 << w.random.IntN(3), RecvDepth: pick(w.random, 4, 8, 16, 16, s.deepest),
		SendCQ: pick(w.random, s.cqs...), RecvCQ: pick(w.random, s.cqs...),
	}
	if e.alone {
		cq, err := s.pd.Device().CreateCQ(ibverbs.CQConfig{})
		require.NoError(w.t, err)
		e.config.SendCQ, e.config.RecvCQ = cq, cq
	} else if kind == verbs.IBV_QPT_RC && (s.serves || w.random.IntN(6) == 0) || kind == ibverbs.QPTypeDCT {
		e.config.SRQ, e.config.RecvCQ = s.srq, cmp.Or(s.ringCQ, e.config.RecvCQ)
	}
	e.ringed = e.config.SRQ == nil && w.random.IntN(5) == 0 || e.config.SRQ != nil && s.ringCQ != nil
	switch kind {
	case ibverbs.QPTypeDCI:
		e.config = ibverbs.QPConfig{Type: kind, SendDepth: e.config.SendDepth, SendCQ: e.config.SendCQ, DC: e.timers()}
		e.ringed = false
	case ibverbs.QPTypeDCT:
		e.config = ibverbs.QPConfig{Type: kind, RecvCQ: e.config.RecvCQ, SRQ: s.srq}
	}
	e.style = pick(w.random, unique, unique, indices, zeros)
	require.NoError(w.t, e.openMemory())
	require.NoError(w.t, e.create())
	w.ends = append(w.ends, e)
	return e
}

func (e *end) addressed() bool {
	return e.config.Type != verbs.IBV_QPT_RC && e.config.Type != verbs.IBV_QPT_UC
}

func (e *end) timers() ibverbs.ConnectConfig {
	return ibverbs.ConnectConfig{Timeout: 5 * time.Millisecond, RNRRetries: pick(e.random, 1, 6, 6), RNRDelay: 10 * time.Millisecond}
}

func (e *end) create() error {
	qp, err := e.side.pd.CreateQP(e.config)
	if err == nil {
		e.qp = qp
		e.begin()
	}
	return err
}

// begin starts a life of the QP.
func (e *end) begin() {
	kind := e.config.Type
	l := &life{
		qp: e.qp, kind: kind, qpn: e.qp.QPN(), reliable: kind != verbs.IBV_QPT_UC && kind != verbs.IBV_QPT_UD,
		signalsMore: kind == ibverbs.QPTypeSRD || e.quirks.SignalsEverySend || e.quirks.OvertakesReads || e.quirks.OutlivesReset,
	}
	l.forgets = !l.reliable && e.quirks.DropsUnsignaledFlushes
	e.locked(func() { e.life, e.stopped = l, false })
	endpoint := e.qp.Endpoint()
	e.endpoint.Store(&endpoint)
	e.connected = false
	if !e.ringed || e.config.SRQ != nil {
		return
	}
	if ring, err := e.qp.CreateRecvRing(4, slotSize); err == nil {
		random := rand.New(rand.NewPCG(e.random.Uint64(), 0))
		e.takers.Go(func() { e.consume(random, ring, false) })
	}
}

// aim points the QP at its peer's present endpoint.
func (e *end) aim() error {
	peer := *e.peer.endpoint.Load()
	if e.config.Type == ibverbs.QPTypeDCT {
		return nil
	}
	if e.addressed() {
		to, err := e.qp.CreateAH(peer, ibverbs.Route{})
		if err == nil {
			e.to = to
		}
		return err
	}
	e.connected = true
	e.locked(func() { e.stopped = false }) // Drain leaves a QP in the reset state as it is
	return e.qp.Connect(peer, e.timers())
}

// follow answers a peer that has a new endpoint.
func (e *end) follow() {
	if !e.peerChanged.Swap(false) {
		return
	}
	if e.connected {
		e.renew()
	}
	_ = e.aim()
}

// renew resets the QP, or replaces it by one that is likely to get its number.
func (e *end) renew() {
	defer e.peer.peerChanged.Store(true)
	if e.random.IntN(2) == 0 {
		e.close()
		_ = e.create()
		return
	}
	e.dropOrDrain()
	reset := e.qp.Reset
	if !e.addressed() && e.random.IntN(3) == 0 {
		reset = func() error { return e.qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE) }
	}
	if reset() == nil {
		e.releaseAll("a reset")
		e.begin()
	}
}

func (e *end) close() {
	e.dropOrDrain()
	if assert.NoError(e.t, e.qp.Close()) {
		e.releaseAll("the QP's Close")
	}
}

func (e *end) releaseAll(why string) {
	e.release(why, func() []*request {
		e.stopped = true
		return e.life.requests
	})
}

func (e *end) dropOrDrain() {
	if e.random.IntN(2) == 0 {
		e.drain()
	} else {
		e.locked(func() { e.life.dropped = true })
	}
}

func (e *end) drainWithin(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	completions, err := e.qp.Drain(ctx)
	for _, c := range completions {
		e.book.finish(e.side, c)
		e.checkDrained(c)
	}
	if err != nil && !errors.Is(err, ibverbs.ErrOverrun) && !errors.Is(err, ibverbs.ErrDeviceFailed) {
		return err
	}
	e.locked(func() { e.life.known = true })
	e.releaseAll("Drain")
	return nil
}

// checkDrained finds a completion of another QP, such as an earlier one of the same number.
func (e *end) checkDrained(c ibverbs.Completion) {
	e.locked(func() {
		ours := func(r *request) bool {
			return r.life == nil && e.config.SRQ != nil || r.life != nil && r.life.qp == e.qp
		}
		if k := e.classes[classKey{e.side, c.ID()}]; k != nil && count(k.requests, ours) == 0 {
			e.faultf("Drain of %v took another QP's completion: %v", e.life, c)
		}
	})
}

func (e *end) drain() {
	if err := e.drainWithin(quiet); err != nil && !errors.Is(err, ibverbs.ErrClosed) {
		e.fail("Drain of %v: %v", e.life, err)
	}
}

// noteFailure records whether the device has failed the QP. A CQ's error stands
// for the end of its requests, which only Drain lists.
func (e *end) noteFailure() {
	if e.alone {
		return
	}
	for _, cq := range []*ibverbs.CQ{e.config.SendCQ, e.config.RecvCQ} {
		if _, err := cq.Poll(make([]ibverbs.Completion, 1)); cq != nil && err != nil {
			return
		}
	}
	if _, err := e.qp.State(); err != nil { // closed, and its number may be another's
		return
	}
	failed, known := e.network.State(e.qp.QPN()) == verbs.IBV_QPS_ERR, e.isDone()
	e.locked(func() { e.life.failed, e.life.known = failed || known, known })
}

func (e *end) isDone() bool {
	select {
	case <-e.qp.Done():
		return true
	default:
		return false
	}
}

// finish ends all that the end has outstanding.
func (e *end) finish() {
	e.drain()
	for _, wait := range e.abandoned {
		ctx, cancel := context.WithTimeout(context.Background(), quiet)
		if errors.Is(wait(ctx), context.DeadlineExceeded) {
			e.fail("a wait that was taken up again hangs after Drain of %v", e.life)
		}
		cancel()
	}
	if stats := e.qp.Stats(); stats.Send.Outstanding+stats.Recv.Outstanding != 0 {
		e.fail("lost after Drain of %v: %+v", e.life, stats)
	}
}
