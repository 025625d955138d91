package ibverbs

import (
	"context"
	"errors"
	"iter"
	"sync"
	"weak"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Event is an asynchronous event: an error or a change that belongs to no
// request. It has already been acknowledged.
type Event struct {
	Type verbs.EventType
	// The subject is one of these, by Type. None is set for an event about the
	// whole device, or about a queue that this package does not manage, or that
	// was closed and is no longer referred to.
	Port uint8
	CQ   *CQ
	QP   *QP
	SRQ  *SRQ
	// Lost counts the events just before this one that nobody read in time.
	Lost int
}

// Events yields the device's events, starting with those unread since it was
// opened; the latest 256 are kept. Each goes to one reader. The sequence ends
// with one error, from ctx or from [Device.Err].
//
// Reading is optional: an overrun or a failed device reaches the waiters anyway.
func (d *Device) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := made(d); err != nil {
			yield(Event{}, err)
			return
		}
		for {
			event, err := d.events.next(ctx)
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

// findEvent looks up an event's subject, which cannot be destroyed meanwhile.
// It takes no queue's lock, as a destroyer may hold it.
func (d *Device) findEvent(raw driver.Event) (handle func()) {
	event := Event{
		Type: raw.Type, Port: raw.Port,
		CQ: lookUp(d, d.cqs, raw.CQ), QP: lookUp(d, d.qps, raw.QP), SRQ: lookUp(d, d.srqs, raw.SRQ),
	}
	return func() { d.handleEvent(event) }
}

func (d *Device) handleEvent(event Event) {
	d.logEvent(event)
	if event.Port != 0 {
		d.addresses.Changed(event.Port)
	}
	switch event.Type {
	case verbs.IBV_EVENT_CQ_ERR:
		if event.CQ != nil {
			event.CQ.overrun()
		}
	case verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_REQ_ERR, verbs.IBV_EVENT_QP_ACCESS_ERR, verbs.IBV_EVENT_QP_LAST_WQE_REACHED:
		if event.QP != nil {
			event.QP.failedBy(event.Type)
		}
	case verbs.IBV_EVENT_PORT_ERR:
		if d.quirks.StallsWithoutLink {
			for _, qp := range values(d, d.qps) {
				qp.losePort(event.Port)
			}
		}
	}
	d.events.push(event)
	if event.Type == verbs.IBV_EVENT_DEVICE_FATAL {
		d.fail(errors.New("IBV_EVENT_DEVICE_FATAL"))
	}
}

const keptEvents = 256

// keptEvent does not keep a closed subject from the garbage collector.
type keptEvent struct {
	kind verbs.EventType
	port uint8
	cq   weak.Pointer[CQ]
	qp   weak.Pointer[QP]
	srq  weak.Pointer[SRQ]
}

// eventQueue holds the unread events.
type eventQueue struct {
	mu      sync.Mutex
	events  queue.FIFO[keptEvent]
	lost    int
	err     error
	changed broadcast
}

func (q *eventQueue) push(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.events.Len() == keptEvents {
		q.events.Pop()
		q.lost++
	}
	*q.events.Push() = keptEvent{event.Type, event.Port, weak.Make(event.CQ), weak.Make(event.QP), weak.Make(event.SRQ)}
	q.changed.notify()
}

func (q *eventQueue) end(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = err
	q.changed.notify()
}

func (q *eventQueue) next(ctx context.Context) (Event, error) {
	q.mu.Lock()
	for q.events.Len() == 0 && q.err == nil {
		changed := q.changed.channel()
		q.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return Event{}, ctx.Err()
		}
		q.mu.Lock()
	}
	defer q.mu.Unlock()
	if q.events.Len() == 0 {
		return Event{}, q.err
	}
	kept := q.events.Pop()
	event := Event{Type: kept.kind, Port: kept.port, CQ: kept.cq.Value(), QP: kept.qp.Value(), SRQ: kept.srq.Value(), Lost: q.lost}
	q.lost = 0
	return event, nil
}
