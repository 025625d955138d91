package drain

import "context"

// fault is a broken promise.
type fault string

const (
	lost              fault = "a waiter sleeps for good beside a completion"
	dropped           fault = "a completion was polled and reached no caller"
	doubled           fault = "a wait succeeded with a stale buffer"
	overAcknowledged  fault = "a CQ has more acknowledgements than events"
	underAcknowledged fault = "a CQ is destroyed with an event unacknowledged"
	stuck             fault = "a call never returns"
	spins             fault = "a call can run for ever"
	wrongError        fault = "a wait failed without cause, or with work left"
	unlocked          fault = "the device was called without the lock"
	usedAfterDestroy  fault = "a destroyed CQ was used"
	unsound           fault = "two states with one key have different futures"
)

func (w *world) report(f fault) {
	if w.fault == "" {
		w.fault = f
	}
}

// undelivered reports whether the buffer holds a completion that the caller has yet to see.
func (t *thread) undelivered() bool { return t.buffer.bit != 0 }

// deliver hands the buffer to the caller.
func (t *thread) deliver() {
	c := &t.world.cqs[t.buffer.cq]
	t.world.note("delivers", wholeChannel)
	if !t.undelivered() || c.delivered&t.buffer.bit != 0 {
		t.world.report(doubled)
	}
	c.delivered |= t.buffer.bit
	c.solicited &^= t.buffer.bit
	t.buffer = completion{}
}

func (t *thread) checkError(err error) {
	w := t.world
	w.note("gets an error", wholeChannel)
	var justified bool
	switch {
	case t.undelivered():
		w.report(dropped)
	case err == context.Canceled:
		justified = t.cancelled
	case err == errClosed:
		justified = t.closed() || w.channel.failure == err
	case err == errFailed:
		justified = w.channel.failure == err && !t.hasWork(armedAll)
	}
	if !justified {
		w.report(wrongError)
	}
}

func (t *thread) closed() bool {
	return t.wants.cq != wholeChannel && t.world.cqs[t.wants.cq].destroyed
}

func (t *thread) hasWork(a arming) bool {
	if t.wants.request != 0 {
		c := &t.world.cqs[t.wants.cq]
		return (c.ready|c.routed)&t.wants.request != 0
	}
	for i := range t.world.cqs {
		if (t.wants.cq == i || t.wants.cq == wholeChannel) && t.world.cqs[i].offers(a) {
			return true
		}
	}
	return false
}

// check looks for a thread that is left behind if the device says no more.
func (w *world) check() {
	if w.channel.looks >= catchUpLooks { // which the key leaves out
		w.report(unsound)
	}
	if !w.atRest() {
		return
	}
	if w.holder != nil {
		w.report(stuck)
	}
	for _, t := range w.threads {
		if t.wants == nil || t.op == opNone || t.optional {
			continue
		}
		wakesFor := armedAll
		if w.solicitedOnly {
			wakesFor = armedSolicited
		}
		switch {
		case t.undelivered():
			w.report(dropped)
		case t.hasWork(wakesFor):
			w.report(lost)
		case t.closed() || w.channel.failure != nil:
			w.report(stuck)
		}
	}
}
