package ibverbs

import (
	"cmp"

	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// QueueStats counts the requests of a work queue, unsignalled ones too. Posted
// is the sum of the other counts.
type QueueStats struct {
	// Posted counts the requests that the queue accepted.
	Posted uint64
	// Completed counts those that are known to have succeeded: their completion,
	// or a later one, has been polled.
	Completed uint64
	// Failed counts those that ended with an error or were flushed.
	Failed uint64
	// Dropped counts those that were outstanding when the QP was reset or
	// closed, or when the counts became Partial, and the datagrams that were too
	// long for a [RecvRing].
	Dropped uint64
	// Outstanding counts the rest.
	Outstanding uint64
	// Partial means that a raw handle is in use (see [QP.Raw]), and since then only
	// the requests of a [Request], a [RecvRing] and a [SendWindow] have been counted.
	Partial bool
}

// QPStats counts what a QP has done. Its CQs count the wake-ups.
type QPStats struct {
	// Recv is zero on an SRQ: see [SRQ.Stats].
	Send, Recv QueueStats
	// LastError is what failed the QP, or else the latest failure that it
	// survived, as a datagram QP may. A flush is not counted as one.
	LastError error
}

// Stats returns the QP's counters. It calls no verb, and works after Close too.
func (qp *QP) Stats() QPStats {
	if made(qp) != nil {
		return QPStats{}
	}
	send, sendErr := statsOf(&qp.send.Work)
	recv, recvErr := statsOf(&qp.recv.Work)
	return QPStats{Send: send, Recv: recv, LastError: cmp.Or(qp.knownCause(), sendErr, recvErr)}
}

// Stats returns the SRQ's counters. It works after Close too.
func (s *SRQ) Stats() QueueStats {
	if made(s) != nil {
		return QueueStats{}
	}
	stats, _ := statsOf(&s.recv.Work)
	return stats
}

func statsOf(q *queue.Work) (QueueStats, error) {
	s := q.Stats()
	return QueueStats{
		Posted: s.Posted, Completed: s.Ended - s.Failed - s.Dropped, Failed: s.Failed, Dropped: s.Dropped,
		Outstanding: s.Posted - s.Ended, Partial: s.Exposed,
	}, asCompletion(&s.LastFailure).Err()
}
