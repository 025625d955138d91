package cm

import (
	"context"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// query is an identifier for datagrams that asks the kernel for a destination.
type query struct {
	id      id
	life    context.Context // its cause is the first failure
	stop    context.CancelCauseFunc
	answers chan driver.Destination
}

// startQuery returns a query that ends with owner at the latest.
func startQuery(owner context.Context, h *host, trafficClass uint8) (*query, error) {
	q := &query{id: id{host: h, packets: true}, answers: make(chan driver.Destination, 1)}
	q.life, q.stop = context.WithCancelCause(owner)
	err := q.id.open(q.handle)
	if err == nil {
		err = q.id.setTrafficClass(trafficClass)
	}
	if err != nil {
		_ = q.close()
		return nil, err
	}
	return q, nil
}

func (q *query) handle(e driver.ConnEvent) {
	if e.Kind == driver.Resolved {
		select {
		case q.answers <- e.Peer:
		default:
		}
	} else if err := failure(e); err != nil {
		q.stop(err)
	}
}

// step starts something, and waits for its event.
func (q *query) step(ctx context.Context, start func(driver.ID) error) (none driver.Destination, _ error) {
	if q.life.Err() == nil && ctx.Err() == nil {
		if err := q.id.do(start); err != nil {
			return none, dialError(err)
		}
	}
	select {
	case answer := <-q.answers:
		return answer, nil
	case <-q.life.Done():
		return none, context.Cause(q.life)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (q *query) close() error {
	q.stop(errClosed)
	return q.id.close()
}
