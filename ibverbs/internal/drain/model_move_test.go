package drain

// move is one atomic step of a thread or of the device.
type move struct {
	kind moveKind
	on   uint8 // a thread or a CQ
}

type moveKind uint8

const (
	runThread moveKind = iota
	obeyContext
	cancelContext
	completePlain
	completeSolicited
	spuriousEvent
	spuriousDisarm // a spurious event that uses the arming up
)

// moves lists all that can happen next.
func (w *world) moves() []move {
	moves := make([]move, 0, 16)
	atRest, closer := w.atRest(), len(w.threads)-1
	for i, t := range w.threads {
		if t.runnable() && (i != closer || !t.optional || w.closeEarly || atRest) {
			moves = append(moves, move{runThread, uint8(i)})
		}
		if t.cancellable() {
			moves = append(moves, move{obeyContext, uint8(i)})
		}
	}
	if w.closing && !w.closeEarly {
		return moves[:min(len(moves), 1)]
	}
	for i, t := range w.threads {
		if w.cancels > 0 && t.wants != nil && t.op != opNone && !t.cancelled {
			moves = append(moves, move{cancelContext, uint8(i)})
		}
	}
	for i := range w.cqs {
		c := &w.cqs[i]
		if c.queue == nil || c.destroyed || w.channel.failure != nil {
			continue
		}
		if w.completions > 0 {
			moves = append(moves, move{completePlain, uint8(i)})
		}
		if w.completions > 0 && w.solicitedOnly {
			moves = append(moves, move{completeSolicited, uint8(i)})
		}
		if w.spurious > 0 {
			moves = append(moves, move{spuriousEvent, uint8(i)})
		}
		if w.spurious > 0 && c.armed != unarmed {
			moves = append(moves, move{spuriousDisarm, uint8(i)})
		}
	}
	return moves
}

// atRest reports whether nothing more is bound to happen.
func (w *world) atRest() bool {
	for _, t := range w.threads {
		if t.runnable() && !t.optional || t.cancellable() {
			return false
		}
	}
	return true
}

func (w *world) apply(m move) {
	w.running = nil
	switch m.kind {
	case runThread, obeyContext:
		t := w.threads[m.on]
		t.obeysContext = m.kind == obeyContext
		t.step()
	case cancelContext:
		w.cancels--
		w.running = w.threads[m.on]
		w.running.cancelled = true
		w.note("is cancelled", wholeChannel)
	case completePlain:
		w.completions--
		w.note("completes on", int(m.on))
		w.cqs[m.on].complete(false)
	case completeSolicited:
		w.completions--
		w.note("completes, solicited, on", int(m.on))
		w.cqs[m.on].complete(true)
	case spuriousEvent:
		w.spurious--
		w.note("raises a spurious event on", int(m.on))
		w.cqs[m.on].raise()
	case spuriousDisarm:
		w.spurious--
		w.note("raises a spurious event and disarms", int(m.on))
		w.cqs[m.on].fire()
	}
}
