package queue

import "github.com/genverbs/verbs"

// This file has how a request ends. All of it is called with the poller's lock
// held, and in an SRQ with that of the completion's CQ too.

// run counts the completions at the start of a batch that are successes of the
// oldest entries, in order, where each has just these flags. It gives them
// their IDs, and leaves the entries for the caller to remove.
func (w *Work) run(batch []verbs.WC, flags Flags) int {
	head := w.head.Load()
	entries, token, stamp := w.entries[int(head)&(len(w.entries)-1):], w.tag|uint64(uint32(head)), w.stamp
	entries = entries[:min(len(entries), len(batch), int(w.tail.Load()-head))]
	batch = batch[:len(entries)]
	for i := range entries {
		wc, e := &batch[i], &entries[i]
		if wc.WRID != token+uint64(i) || wc.Status != verbs.IBV_WC_SUCCESS || e.Flags != flags {
			return i
		}
		wc.WRID, wc.WCFlags = e.ID, wc.WCFlags&FlagsMask|stamp
	}
	return len(entries)
}

func (w *Work) advance(n int) {
	if w.head.Store(w.head.Load() + uint64(n)); w.Progress.topic != nil {
		w.Progress.topic.Signal()
	}
}

// retireClaimed is complete for a run that goes to sinks. It returns how long that was.
func (w *Work) retireClaimed(batch []verbs.WC) int {
	n := w.run(batch, claimed)
	if n == 0 {
		return 0
	}
	sinks := w.sinks[w.slot(w.head.Load()):][:n]
	for i := 0; i < n; {
		s, same := sinks[i], 1
		switch {
		case s.stream == nil && s.topic == nil && !s.stopped.Load(): // this is end, less a call
			s.result = batch[i]
			s.ended.Store(s.ended.Load() + 1)
		case s.stream != nil && !s.stream.window:
			for i+same < n && sinks[i+same] == s {
				same++
			}
			s.arrive(batch[i : i+same])
		default:
			s.end(&batch[i], 0)
		}
		i += same
	}
	w.advance(n)
	return n
}

// complete ends the request at a position, and on an ordered queue those before it.
func (w *Work) complete(cq *CQ, position uint64, wc *verbs.WC) {
	switch e := w.at(position); {
	case e.has(local | held): // the device has repeated itself
		return
	case w.unordered():
		w.end(cq, w.pair, position, wc)
	case wc.Status == verbs.IBV_WC_SUCCESS && !e.has(Read) && w.isBehindRead(position):
		e.Flags |= held
		*w.early.Push() = early{position, *wc}
	default:
		w.endThrough(position, wc)
		w.releaseHeld()
		w.tidy()
	}
}

func (w *Work) endThrough(position uint64, wc *verbs.WC) {
	// After a failure nothing succeeds, so what the device passes over was flushed.
	flushed := wc.Status == verbs.IBV_WC_WR_FLUSH_ERR && (w.failed || w.rules.DropsUnsignaledFlushes)
	for head := w.head.Load(); head < position; head = w.head.Load() {
		switch e := *w.at(head); {
		case flushed || e.Flags&(Unsignaled|void) != Unsignaled:
			w.flush(w.cq, head)
		case e.has(HasUses):
			if sink := w.remove(head); sink != nil {
				sink.pass(1)
			}
		default:
			w.passOver(head, position, e.Flags)
		}
	}
	w.end(w.cq, w.pair, position, wc)
}

// passOver ends a run of like unsignalled requests that have succeeded.
func (w *Work) passOver(head, limit uint64, flags Flags) {
	slot := w.slot(head)
	entries, sink, n := w.entries[slot:min(slot+int(limit-head), len(w.entries))], w.sinkAt(head), 1
	if sink == nil {
		for n < len(entries) && entries[n].Flags == flags {
			n++
		}
	} else {
		for sinks := w.sinks[slot:][:len(entries)]; n < len(entries) && entries[n].Flags == flags && sinks[n] == sink; {
			n++
		}
	}
	if w.head.Store(head + uint64(n)); sink != nil {
		sink.pass(n)
	}
}

// end removes an entry, and hands over its completion. p is nil if the QP is not one of ours.
func (w *Work) end(cq *CQ, p *Pair, position uint64, wc *verbs.WC) {
	e, failed := *w.at(position), wc.Status != verbs.IBV_WC_SUCCESS
	if wc.WRID, wc.WCFlags = e.ID, wc.WCFlags&FlagsMask; p != nil {
		wc.WCFlags |= p.Send.stamp
	}
	if failed {
		w.failed = true
		w.failures.add(wc)
		if cq.failures.add(wc); p != nil {
			p.owner.Failed(wc, true)
		}
	}
	if !e.has(claimed|Internal) && (failed || !e.has(Unsignaled|hidden)) {
		cq.deliver(wc, w, p)
	}
	var ordinal uint64
	if w.unordered() {
		ordinal = w.places[w.slot(position)].ordinal
	}
	if sink := w.remove(position); sink != nil {
		if e.has(overtaken) && sink.stream != nil {
			sink.stream.overtaken.Add(-1)
		}
		sink.end(wc, ordinal)
	}
	w.Progress.Wake()
}

// flush ends a request that the device will not.
func (w *Work) flush(cq *CQ, position uint64) {
	if w.at(position).has(void) {
		w.remove(position)
		w.dropped++
		w.Progress.Wake()
		return
	}
	wc := verbs.WC{Status: verbs.IBV_WC_WR_FLUSH_ERR}
	if w.pair != nil {
		wc.QPNum = w.pair.qpn
	}
	cq.flushed = wc // it must not escape for each flush
	w.end(cq, w.pair, position, &cq.flushed)
}

// tidy ends the requests that are not the device's to end, once it is their turn.
func (w *Work) tidy() {
	for position := range w.all {
		if w.at(position).has(local | void) {
			w.flush(w.cq, position)
		} else if !w.unordered() {
			return
		}
	}
}

// The rest restores the order of a device on which a request can complete before
// an older read. Fences could too, but siw serves no reads while one waits, so
// two peers would wait for each other.

// early is a success that came before that of an older read.
type early struct {
	position uint64
	wc       verbs.WC
}

func (w *Work) isBehindRead(position uint64) bool {
	if !w.rules.OvertakesReads {
		return false
	}
	for older := w.head.Load(); older < position; older++ {
		if w.at(older).has(Read | held) {
			return true
		}
	}
	return false
}

// releaseHeld ends the held requests whose turn has come. After a failure they
// are flushed, as they would be on any other device.
func (w *Work) releaseHeld() {
	for w.early.Len() > 0 {
		next := w.early.First()
		if !w.holds(next.position) { // it was flushed or dropped
			w.early.Pop()
			continue
		}
		for older := w.head.Load(); older < next.position; older++ {
			if !w.at(older).has(Unsignaled | void) {
				return
			}
		}
		if w.early.Pop(); w.failed {
			next.wc = verbs.WC{Status: verbs.IBV_WC_WR_FLUSH_ERR, QPNum: next.wc.QPNum}
		}
		w.endThrough(next.position, &next.wc)
	}
}
