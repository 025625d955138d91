package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/genverbs/verbs"
)

// Event is an asynchronous event: an error or a change that belongs to no
// request. It has already been acknowledged.
type Event struct {
	Type verbs.EventType
	// The subject is one of these, by Type. None is set for an event about the
	// whole device, or about a queue that this package does not manage.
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
		for {
			event, err := d.events.next(ctx)
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

func (d *Device) readEvent() error {
	var raw verbs.AsyncEvent
	if err := verbs.GetAsyncEvent(d.raw, &raw); err != nil {
		return err
	}
	// The subject cannot be destroyed before the acknowledgement, so look it up
	// first. Take no queue's lock until then, as a destroyer may hold it.
	event := d.describe(&raw)
	if err := verbs.AckAsyncEvent(&raw); err != nil {
		return err
	}
	switch event.Type {
	case verbs.IBV_EVENT_CQ_ERR:
		if cq := event.CQ; cq != nil {
			cq.fail(fmt.Errorf("%w (IBV_EVENT_CQ_ERR): its %d entries must cover every request that can be outstanding on its queues",
				ErrOverrun, cq.size))
		}
	case verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_REQ_ERR, verbs.IBV_EVENT_QP_ACCESS_ERR:
		if event.QP != nil {
			event.QP.failedBy(event.Type)
		}
	case verbs.IBV_EVENT_QP_LAST_WQE_REACHED:
		if event.QP != nil {
			event.QP.lastWQE.Store(true)
			event.QP.recvCQ.queue.Stir()
		}
	case verbs.IBV_EVENT_PORT_ERR:
		if d.provider.StallsWithoutLink() {
			for _, qp := range values(d, d.qps) {
				qp.losePort(event.Port)
			}
		}
	case verbs.IBV_EVENT_GID_CHANGE:
		d.forgetGIDs()
	}
	d.events.push(event)
	if event.Type == verbs.IBV_EVENT_DEVICE_FATAL {
		d.fail(errors.New("IBV_EVENT_DEVICE_FATAL"))
	}
	return nil
}

func (d *Device) describe(raw *verbs.AsyncEvent) Event {
	event := Event{Type: raw.EventType}
	switch raw.EventType {
	case verbs.IBV_EVENT_CQ_ERR:
		event.CQ = lookUp(d, d.cqs, raw.Element.CQ())
	case verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_REQ_ERR, verbs.IBV_EVENT_QP_ACCESS_ERR, verbs.IBV_EVENT_COMM_EST,
		verbs.IBV_EVENT_SQ_DRAINED, verbs.IBV_EVENT_PATH_MIG, verbs.IBV_EVENT_PATH_MIG_ERR, verbs.IBV_EVENT_QP_LAST_WQE_REACHED:
		event.QP = lookUp(d, d.qps, raw.Element.QP())
	case verbs.IBV_EVENT_SRQ_ERR, verbs.IBV_EVENT_SRQ_LIMIT_REACHED:
		event.SRQ = lookUp(d, d.srqs, raw.Element.SRQ())
	case verbs.IBV_EVENT_PORT_ACTIVE, verbs.IBV_EVENT_PORT_ERR, verbs.IBV_EVENT_LID_CHANGE, verbs.IBV_EVENT_PKEY_CHANGE,
		verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER, verbs.IBV_EVENT_GID_CHANGE:
		event.Port = uint8(raw.Element.PortNum())
	}
	return event
}

const keptEvents = 256

// eventQueue holds the unread events.
type eventQueue struct {
	mu      sync.Mutex
	events  fifo[Event]
	lost    int
	err     error
	changed broadcast
}

func (q *eventQueue) push(event Event) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.events.len() == keptEvents {
		q.events.pop()
		q.lost++
	}
	q.events.push(event)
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
	for q.events.len() == 0 && q.err == nil {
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
	if q.events.len() == 0 {
		return Event{}, q.err
	}
	event := q.events.pop()
	event.Lost, q.lost = q.lost, 0
	return event, nil
}
