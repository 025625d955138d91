package queue

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// Send is a QP's send queue. Its methods are called with its lock held.
type Send struct {
	// Raw takes the posts, unless Driver is set.
	Raw    *verbs.QP
	Driver driver.Sends
	// Run counts the requests since the last signalled one. It stays below
	// Depth, or no completion would ever free a place.
	Run, Depth int
	Work
}

// SendList is a chain of sends. The IDs and the signalling of its WRs are set by each post.
type SendList struct {
	WRs []verbs.SendWR
	Requests
}

// Pace says which of a window's requests are signalled. Without one, only the last of each post is.
type Pace struct {
	Every int
	// Last signals the last of each post too.
	Last bool
	run  int
}

// Next returns [Unsignaled] or 0, for the next request.
func (p *Pace) Next(last bool) Flags {
	if p != nil {
		if p.run++; p.run < p.Every && (!last || !p.Last) {
			return Unsignaled
		}
		p.run = 0
	} else if !last {
		return Unsignaled
	}
	return 0
}

// skip is Next for up to the n requests that are left of a post. It returns how many come before a signalled one.
func (p *Pace) skip(n int) int {
	if p == nil {
		return n - 1
	}
	skip := max(p.Every-p.run-1, 0)
	if p.Last {
		skip = min(skip, n-1)
	}
	if skip >= n {
		p.run += n
		return n
	}
	p.run = 0
	return skip
}

// Unsignaled reports whether the window's last request may have been.
func (p *Pace) Unsignaled() bool { return p.run > 0 }

var errCannotHide = fmt.Errorf("an unsignalled request: %w: the device signals every send, "+
	"and once a raw handle is in use its completion cannot be hidden", errors.ErrUnsupported)

// Post is the general post. It returns how many requests were accepted, and why
// not all. With a sink, which gets their ends, it decides which are signalled.
func (q *Send) Post(l *SendList, sink *Sink, pace *Pace) (int, error) {
	r, err := q.admit(true, &l.Requests, sink)
	if err != nil {
		return 0, err
	}
	if !r.recorded && q.rules.RefusesUnsignaled && l.Flags&Unsignaled != 0 {
		return 0, errCannotHide
	}
	n, err := q.submit(l, sink, pace, r)
	return n, shortOf(len(l.WRs), n, err)
}

// EndsUnsignaled reports whether the newest request needs a later one to end it.
// On an exposed queue Run cannot tell, since only a recorded request ends others.
func (q *Send) EndsUnsignaled() bool {
	if !q.exposed {
		return q.Run > 0
	}
	q.poller.Lock()
	defer q.poller.Unlock()
	for position := range q.newest(q.Len()) {
		if e := q.at(position); !e.has(void) {
			return e.has(Unsignaled)
		}
	}
	return false
}

// OldestSink returns the sink of the oldest request that has one, or nil. The poller's lock is held too.
func (q *Send) OldestSink() *Sink {
	for position := range q.all {
		if sink := q.sinkAt(position); sink != nil {
			return sink
		}
	}
	return nil
}

// PostLast gives the device one [Internal] request whatever the QP's state, and reports whether it took it.
func (q *Send) PostLast(l *SendList) bool {
	n, _ := q.submit(l, nil, nil, route{recorded: true, forced: true})
	return n > 0
}

func (q *Send) submit(l *SendList, sink *Sink, pace *Pace, r route) (int, error) {
	wrs, before := l.WRs, q.Run
	if wrs = wrs[:min(len(wrs), q.Room(len(wrs), sink != nil || l.Flags&Internal != 0))]; len(wrs) == 0 {
		return 0, nil
	}
	q.beginStaging()
	if sink == nil && l.Flags == 0 && q.fastLimit != 0 {
		q.stagePlain(wrs, l.Entries)
	} else {
		wrs = wrs[:q.stageAny(wrs, &l.Requests, sink, pace, r)]
	}
	n := len(wrs)
	if q.endStaging(n, r); n == 0 {
		return 0, nil
	}
	if r.local {
		q.keepLocal(n)
		return n, nil
	}
	last := &wrs[n-1]
	next := last.Next
	last.Next = nil
	bad, err := q.toDevice(&wrs[0])
	last.Next = next
	return q.answered(wrs, before, pace, r, bad, err)
}

func (q *Send) toDevice(first *verbs.SendWR) (*verbs.SendWR, error) {
	if q.Driver != nil {
		return q.Driver.PostSend(first)
	}
	return verbs.PostSendDirect(q.Direct, q.Raw, first)
}

// stagePlain is stageAny for signalled requests that have nothing attached. It makes no call.
func (q *Send) stagePlain(wrs []verbs.SendWR, entries []Entry) {
	ring, tag, position := q.entries, q.tag, uint32(q.tail.Load())
	entries = entries[:len(wrs)]
	for i := range wrs {
		wrs[i].WRID, ring[int(position)&(len(ring)-1)] = tag|uint64(position), entries[i]
		position++
	}
	q.Run = 0
}

// stageAny stops short of a queue full of unsignalled requests, and returns how many it staged.
func (q *Send) stageAny(wrs []verbs.SendWR, list *Requests, sink *Sink, pace *Pace, r route) int {
	// An exposed queue may refuse any request, so each may be the last.
	anyIsLast := q.exposed && (pace == nil || pace.Last)
	for i := range wrs {
		wr, e := &wrs[i], list.Entries[i]
		if sink != nil {
			// Where Run counts requests that are not recorded, the ledger's last place is signalled too.
			if e.Flags &^= Unsignaled; q.Run+1 < q.Depth && (!q.exposed || q.Len()+i+1 < q.Depth) {
				e.Flags |= pace.Next(anyIsLast || i == len(wrs)-1)
			}
		}
		switch {
		case !e.has(Unsignaled) || q.rules.SignalsAll:
			q.Run = 0
		case q.Run+1 >= q.Depth:
			return i
		default:
			q.Run++
		}
		if e.Flags&(Unsignaled|MustSignal) == Unsignaled|MustSignal && r.recorded {
			e.Flags, q.pollsForRoom = e.Flags&^Unsignaled|hidden, true
		}
		q.pollsForRoom = q.pollsForRoom || e.has(Internal)
		e.Flags &^= MustSignal
		wr.WRID, wr.SendFlags = e.ID, wr.SendFlags&^verbs.IBV_SEND_SIGNALED|verbs.SendFlags(^e.Flags&Unsignaled)
		if r.recorded {
			wr.WRID = q.stage(i, e, list, sink)
		}
	}
	return len(wrs)
}

// PostVacant ends the fast post of a chain that has its entries and its tokens.
// The whole chain may be unsignalled, as far as Depth goes. With a sink all of
// it is, and has [ForSink], and the pace picks those to signal.
func (q *Send) PostVacant(wrs []verbs.SendWR, entries []Entry, sink *Sink, pace *Pace) (*verbs.SendWR, error) {
	n := len(entries)
	run := 0 // at the chain's end
	if sink != nil {
		q.claimAll(n, sink)
		for run = n; run > 0; {
			skip := pace.skip(run)
			if skip == run {
				break
			}
			entries[n-run+skip].Flags &^= Unsignaled
			wrs[n-run+skip].SendFlags |= verbs.IBV_SEND_SIGNALED
			run -= skip + 1
		}
	} else {
		for run < n && entries[n-1-run].has(Unsignaled) {
			run++
		}
	}
	if run == n {
		run += q.Run
	}
	q.Run = run
	q.Publish(len(entries))
	return q.toDevice(&wrs[0])
}

// Answered follows a fast post that the device did not simply accept. run is what Run was before.
func (q *Send) Answered(wrs []verbs.SendWR, run int, pace *Pace, bad *verbs.SendWR, err error) (int, error) {
	return q.answered(wrs, run, pace, route{recorded: true}, bad, err)
}

func (q *Send) answered(wrs []verbs.SendWR, run int, pace *Pace, r route, bad *verbs.SendWR, err error) (int, error) {
	accepted := acceptedOf(wrs, bad, err)
	if bad == nil && q.rules.QueuesWithoutBadWR {
		accepted = len(wrs)
	}
	if accepted, err = q.settle(len(wrs), accepted, r, err); accepted < len(wrs) {
		for i := range wrs[:accepted] {
			if run++; wrs[i].SendFlags&verbs.IBV_SEND_SIGNALED != 0 {
				run = 0
			}
		}
		if q.Run = run; pace != nil {
			pace.run = pace.Every // the one to be signalled may have been refused
		}
	}
	return accepted, err
}

// PostBy posts one signalled request by another verb, which is given the ID for the device.
func (q *Send) PostBy(id uint64, post func(id uint64) error) error {
	r, err := q.admit(true, new(Requests), nil)
	if err != nil {
		return err
	}
	if q.Room(1, false) == 0 {
		return errs.ErrQueueFull
	}
	if q.beginStaging(); r.recorded {
		id = q.stage(0, Entry{ID: id}, nil, nil)
	}
	accepted := 1
	if q.endStaging(1, r); r.local {
		q.keepLocal(1)
	} else if err = post(id); err != nil {
		accepted = 0
	}
	if accepted, err = q.settle(1, accepted, r, err); accepted > 0 {
		q.Run = 0
	}
	return err
}
