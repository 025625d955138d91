package drain

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"
)

// scenario bounds an exploration. The device may stop short of each number,
// and spends each on any CQ or waiter at any moment.
type scenario struct {
	trigger trigger
	queues  int
	waiters []waiterSpec

	completions, spurious, cancels int

	nearBatch     bool // the second event of a CQ fills a batch of acknowledgements
	solicitedOnly bool // and each completion is solicited or not
	putBack       bool // someone takes a completion of CQ 0, returns it and wakes the waiters
	addLate       bool // the last CQ joins the channel at any moment
	grow          bool // CQ 0 loses its arming at any moment, as if it had gained a part, and is rearmed
	observed      bool // someone reads the pending events at any moment, for the counters of CQ 0
	fail          bool // the channel fails at any moment
	// closeEarly closes the CQs and the channel at any moment. Otherwise that
	// happens, in one order, from each state in which all else is at rest.
	closeEarly bool

	// loop runs in place of this package.
	loop func(*thread)
	// await runs in place of Queue.Await, and with unsignalled a poller signals no topic.
	await       func(*Queue[int], context.Context, time.Duration, *Topic, sync.Locker, Poll[int]) error
	unsignalled bool
	source      sourceMistake
}

// waiterSpec is a goroutine that waits up to so many times, for one completion each.
type waiterSpec struct {
	cq, calls int
	// request is the bit of the one completion that it awaits, and that no other waiter may get.
	request uint8
}

const wholeChannel = -1

// world is one run of a scenario. Its numbers count down.
type world struct {
	scenario
	bounds  scenario
	threads []*thread
	sites   map[stack]site

	channel     *Channel[int]
	cqs         []modelCQ
	events      []uint8 // the unread ones, by CQ
	holder      *thread // of the lock
	closing     bool
	interrupted bool // the source
	fault       fault

	running             *thread
	locating, unwinding bool
	tracing             bool
	trace               []string
}

func newWorld(s scenario) *world {
	w := &world{bounds: s, sites: map[stack]site{}, cqs: make([]modelCQ, s.queues)}
	if s.loop != nil {
		w.spawn("loop", &waiterSpec{cq: wholeChannel}, s.loop)
		w.spawn("closer", nil, destroyAll)
		return w
	}
	for i := range s.waiters {
		w.spawn(fmt.Sprint("waiter ", i), &s.waiters[i], waitRepeatedly)
	}
	if s.observed {
		w.spawn("observer", nil, readStats)
	}
	if s.putBack {
		w.spawn("borrower", nil, takeAndPutBack)
	}
	if s.addLate {
		w.spawn("adder", nil, addLast)
	}
	if s.grow {
		w.spawn("grower", nil, growFirst)
	}
	if s.fail {
		w.spawn("failer", nil, failChannel)
	}
	w.spawn("closer", nil, closeAll)
	return w
}

// reset goes back to the start of the scenario.
func (w *world) reset() {
	w.unwind()
	w.scenario, w.events, w.holder, w.closing, w.fault = w.bounds, w.events[:0], nil, false, ""
	w.channel = NewChannel[int](runtime.Gosched)
	w.channel.Listen(modelSource{w})
	w.interrupted = false
	for i := range w.cqs {
		w.cqs[i] = modelCQ{world: w, index: i}
		if !w.addLate || i < len(w.cqs)-1 {
			w.add(i)
		}
	}
	w.channel.mu = modelLock{w}
	for _, t := range w.threads {
		t.topic = Topic{}
		t.step()
	}
}

func (w *world) add(cq int) {
	c := &w.cqs[cq]
	w.channel.Add(cq, c, w.solicitedOnly, func(q *Queue[int]) {
		if c.queue = q; w.nearBatch {
			c.read, q.stats.Events = ackBatch-2, ackBatch-2
		}
	})
}

// unwind brings every thread to its end: nothing pauses, and polls and sleeps fail.
func (w *world) unwind() {
	w.unwinding = true
	for _, t := range w.threads {
		if t.op != opNone {
			t.step()
		}
	}
	w.unwinding = false
}

func (w *world) stop() {
	w.unwind()
	for _, t := range w.threads {
		t.stop()
	}
}

func (w *world) ownerOf(waiter *waiter[int]) int {
	return slices.IndexFunc(w.threads, func(t *thread) bool { return t.waiter == waiter })
}

// note adds to the trace what the running thread, or else the device, does.
func (w *world) note(what string, cq int) {
	if !w.tracing || w.unwinding {
		return
	}
	who := "device"
	if w.running != nil {
		who = w.running.name
	}
	if cq != wholeChannel {
		what = fmt.Sprint(what, " CQ ", cq)
	}
	w.trace = append(w.trace, who+" "+what)
}
