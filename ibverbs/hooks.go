package ibverbs

import (
	"slices"

	"github.com/genverbs/verbs/ibverbs/internal/hook"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

func init() {
	hook.Set(&hook.Core[Device, QP, Option]{
		Open: openOn, Borrow: borrowDevice, Return: returnDevice, Remove: removeDevice, Timing: timing,
		Connected: func(qp *QP) { qp.advance(qpstate.Ready) },
		Abort:     (*QP).abort,
		OnDone:    func(qp *QP, f func()) { qp.state.OnDone(f) },
		Presume:   func(qp *QP, cause error) { qp.state.Send(qpstate.Presume, cause) },
		ProtectCQ: func(qp *QP) {
			qp.node.ifOpen(func() {
				qp.queues.Locked(func() {
					qp.SendCQ().core.Grow(supplier{qp.SendCQ()})
					qp.fit()
				})
			})
		},
		RefuseReads: func(qp *QP) { qp.queues.Locked(func() { qp.send.allowReads(false) }) },
		NameSilence: func(qp *QP, silence error) { qp.queues.Locked(func() { qp.retryExceededErr = silence }) },
		ReserveProbe: func(qp *QP) {
			qp.queues.Locked(func() {
				qp.capacity.MaxSendWR--
				qp.send.Depth--
			})
		},
		Probe: probe,
	})
}

func probe(qp *QP, read bool) hook.Probe {
	send := Send{Op: OpWrite}
	if read {
		send.Op = OpRead
	}
	// A QP that has failed says so itself, and a full queue may have room next time.
	r, _ := qp.StartSend(send)
	if r == nil {
		return nil
	}
	return func() (ahead int, outstanding bool) {
		if r.sink.Outstanding() > 0 {
			r.cq.bufferAll()
		}
		requests, _ := qp.send.List()
		ahead = slices.IndexFunc(requests, func(o queue.Outstanding) bool { return o.Sink == &r.sink })
		return max(ahead, 0), ahead >= 0
	}
}
