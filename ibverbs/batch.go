package ibverbs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
)

// StartBatch posts any number of requests, in order, to be awaited as one. It
// cuts reads and writes of any size as [QP.Split] does, waits for room, takes
// turns with the QP's other callers that wait, and decides which requests are
// signalled. If any request is invalid, none is posted.
//
// The Request ends when the device has finished with all that was accepted.
// Once a part has failed, the rest are left out. If ctx or an error stops the
// call midway, it returns the error and a Request that covers what was
// accepted, or nil if nothing was. A reset stops it on a connected QP.
func (qp *QP) StartBatch(ctx context.Context, sends ...Send) (*Request, error) {
	if err := made(qp); err != nil {
		return nil, err
	}
	q := &qp.send
	q.Lock()
	r := q.requests.next(qp, q.cq)
	parts, added, err := q.checkBatch(sends)
	connection := qp.endpoint.Load() // a reset replaces it
	// Each post ends with a signalled request, and is short enough for others to get a turn.
	most := min(max(q.Depth/2, 1), 64)
	q.Unlock()
	for n := 0; err == nil && len(parts) > 0 && !r.sink.Stopped(); parts = parts[n:] {
		if err = contextErr(ctx); err != nil {
			break
		}
		n, err = q.whenRoom(ctx, &r.sink, nil, func() (int, error) {
			if qp.endpoint.Load() != connection && !qp.takesDatagrams() { // the rest is not for the next peer
				return 0, errReset
			}
			n, err := q.post(parts[:min(len(parts), most)], &r.sink, nil)
			if n > 0 && err != nil && err != ErrQueueFull && q.Run > 0 {
				qp.fail(err) // or no completion would ever end those that it took
			}
			return n, err
		})
	}
	if err == nil && len(parts) > 0 {
		err = q.cq.droppedBy(&r.sink)
	}
	if err == nil {
		return r, nil
	}
	if e, ok := errors.AsType[*requestError](err); ok && len(parts) > 0 { // its index is that in one post
		part := int(r.sink.Posted()) + e.index
		extra, _ := slices.BinarySearch(added, part+1)
		e.index = part - extra
	}
	if r.sink.Posted() == 0 {
		return nil, err
	}
	return r, err
}

// checkBatch returns the requests that carry out a batch, and the indexes of those
// that are a later piece of one that was cut. The queue's lock is held.
func (q *sendQueue) checkBatch(sends []Send) (parts []Send, added []int, _ error) {
	if err := q.Refusal(); err != nil {
		return nil, nil, err
	}
	copied := 0 // of sends, into parts
	for i := 0; i < len(sends); i++ {
		if n := q.countCommon(sends[i:]); n > 0 {
			i += n - 1
			continue
		}
		s := &sends[i]
		pieces, err := q.split(s)
		if err == nil && pieces == nil {
			err = errors.Unwrap(q.list.build(q, sends[i:i+1]))
		}
		for n := 0; err == nil && n < len(pieces); n++ {
			err = errors.Unwrap(q.list.build(q, pieces[n:n+1]))
		}
		if err != nil {
			return nil, nil, &requestError{i, s.ID, err}
		}
		if pieces != nil {
			parts, copied = append(append(parts, sends[copied:i]...), pieces...), i+1
			for n := len(parts) - len(pieces) + 1; n < len(parts); n++ {
				added = append(added, n)
			}
		}
	}
	if copied == 0 {
		return sends, nil, nil
	}
	return append(parts, sends[copied:]...), added, nil
}

// PendingError is the error of a [QP.Transfer] that ended before its request did.
type PendingError struct {
	// Request ends when the device is done with the buffers. Of a transfer that
	// had to be split, it covers the parts that were posted, which may not be all.
	Request *Request
	// Err is what ended the call: the context's error, as a rule.
	Err error
}

// Error returns Err's text, and says that the device has the buffers.
func (e *PendingError) Error() string {
	return fmt.Sprintf("%v, and the request is outstanding", e.Err)
}

// Unwrap returns e.Err.
func (e *PendingError) Unwrap() error { return e.Err }

// Timeout reports whether a deadline ended the call.
func (e *PendingError) Timeout() bool { return errors.Is(e.Err, context.DeadlineExceeded) }

// Transfer carries out a request of any size, as [QP.StartBatch] does, and waits
// until it has completed. The buffers are then the caller's again, unless the
// error is a [*PendingError]. ctx's error without that means that the request was
// not posted, or, if it had to be split, not all of it.
func (qp *QP) Transfer(ctx context.Context, send Send) error {
	r, err := qp.StartBatch(ctx, oneOf(&send)...)
	if r == nil {
		return err
	}
	whole := err == nil
	if whole {
		if _, err = r.Wait(ctx); err == nil {
			return nil
		}
	}
	if r.sink.Outstanding() > 0 && r.cq.droppedBy(&r.sink) == nil {
		return &PendingError{r, err}
	}
	if whole { // another poller may have ended it after ctx ended the wait
		_, err = r.Wait(ctx)
	}
	return err
}

// MaxMessage returns the most bytes that one request of the QP can carry. On
// SRD that is a send, and reads and writes have a larger limit.
func (qp *QP) MaxMessage() int {
	if made(qp) != nil {
		return 0
	}
	return int(min(qp.send.longest, math.MaxInt))
}

// Split cuts a read or a write into requests of at most [QP.MaxMessage] bytes,
// to be posted in order. Each has the ID of send. Only the last has the
// immediate value, so the peer hears once, when all has arrived. A request
// that fits is returned as it is. If any part is invalid, none is returned.
// SRD keeps no order, so there post the last part when the others have completed.
// UC can lose one part and deliver the next, so there the immediate value proves nothing.
func (qp *QP) Split(send Send) ([]Send, error) {
	pieces, err := use(qp, func() ([]Send, error) { return qp.send.split(&send) })
	if err == nil && pieces == nil {
		return []Send{send}, nil
	}
	return pieces, during("split request", err)
}

// split returns nil for a request that fits.
func (q *sendQueue) split(send *Send) (pieces []Send, _ error) {
	most, need := int(min(q.longestRDMA, longestBuffer)), Access(0)
	if messageOps.has(send.Op) {
		most = int(q.longest)
	} else if send.Op == OpRead {
		need = LocalWrite
	}
	if err := send.Buffer.check(q.pd, need); err != nil {
		return nil, err
	}
	total := uint64(send.Buffer.length)
	for _, b := range send.More {
		if err := b.check(q.pd, need); err != nil {
			return nil, err
		}
		total += uint64(b.length)
	}
	switch {
	case total <= uint64(most):
		return nil, nil
	case send.Op != OpRead && send.Op != OpWrite && send.Op != OpWriteImm:
		return nil, invalid("%v has %d bytes and the most is %d, and only reads and writes can be split", send.Op, total, most)
	case len(send.Inline) > 0:
		return nil, invalid("the request has both buffers and Inline")
	case total > send.Remote.Len:
		return nil, fmt.Errorf("%d bytes for a Remote of %d: %w", total, send.Remote.Len, ErrRange)
	case send.Op == OpWriteImm && q.transport.unordered:
		return nil, invalid("SRD keeps no order, so an immediate value could overtake the data")
	}
	piece := Send{ID: send.ID, Op: send.Op, Flags: send.Flags &^ Solicited, Remote: send.Remote, To: send.To, SRQN: send.SRQN}
	if send.Op == OpWriteImm {
		piece.Op = OpWrite
	}
	for _, rest := range append([]Buffer{send.Buffer}, send.More...) {
		for rest.length > 0 {
			n := min(rest.length, most)
			piece.Buffer, rest = rest.Slice(0, n), rest.Slice(n, rest.length)
			piece.Remote.Len = uint64(n)
			pieces = append(pieces, piece)
			piece.Remote.Addr, piece.Flags = piece.Remote.Addr+uint64(n), piece.Flags&^Fence
		}
	}
	last := &pieces[len(pieces)-1]
	last.Op, last.Imm, last.Flags = send.Op, send.Imm, last.Flags|send.Flags&Solicited
	return pieces, nil
}
