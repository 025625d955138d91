package ibverbs

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Dump writes who is waiting for what, for a program that has stalled. It
// covers every open device, those of package cm too: each CQ, QP, SRQ and pool,
// what is outstanding on it, and the calls that are blocked on it. It calls no
// verb and takes no completion. The text is for people, and may change.
func Dump(w io.Writer) error {
	if w == nil {
		return invalid("the writer is nil")
	}
	var devices []*Device
	for _, value := range contexts.Range {
		d, _ := value.(*Device)
		devices = append(devices, d)
	}
	slices.SortFunc(devices, func(a, b *Device) int { return cmp.Compare(a.name, b.name) })
	var r report
	for _, d := range devices {
		r.device(d)
	}
	_, err := io.WriteString(w, r.text.String()) // with no lock held
	return err
}

type report struct{ text strings.Builder }

func (r *report) line(depth int, format string, args ...any) {
	fmt.Fprintf(&r.text, "%*s%s\n", 2*depth, "", fmt.Sprintf(format, args...))
}

func (r *report) waiting(calls int, format string, args ...any) {
	if calls > 0 {
		r.line(2, "%d waiting in %s", calls, fmt.Sprintf(format, args...))
	}
}

func (r *report) failure(depth int, err error) {
	if err != nil {
		r.line(depth, "error: %q", err)
	}
}

// oldestFirst lists one of the device's tables.
func oldestFirst[K comparable, V object](d *Device, table map[K]V) []V {
	return slices.SortedFunc(slices.Values(values(d, table)), func(a, b V) int { return cmp.Compare(a.life().Serial(), b.life().Serial()) })
}

func (r *report) device(d *Device) {
	r.line(0, "device %s", d.name)
	r.failure(1, d.Err())
	for _, cq := range oldestFirst(d, d.cqs) {
		r.cq(cq)
	}
	for _, qp := range oldestFirst(d, d.qps) {
		r.qp(qp)
	}
	for _, s := range oldestFirst(d, d.srqs) {
		r.srq(s)
	}
	for _, p := range oldestFirst(d, d.pools) {
		p.mu.Lock()
		r.line(1, "pool %d: %d of %d buffers lent", p.node.Serial(), len(p.loans)-len(p.free), len(p.loans))
		r.waiting(p.waiting, "Pool.Get")
		p.mu.Unlock()
	}
}

func (r *report) cq(cq *CQ) {
	s, armed := cq.Stats(), "not armed"
	if s.Arms > s.Events {
		armed = "armed"
	}
	r.line(1, "CQ %d: %s, %d events, %d completions polled, %d of them not taken", cq.node.Serial(), armed, s.Events, s.Completions, s.Buffered)
	r.failure(2, s.LastError)
	own, channel := cq.queue.Waiters()
	r.waiting(own, "CQ.Wait, Drain or Completions")
	r.waiting(channel, "Channel.Wait, Drain or Completions")
}

func (r *report) qp(qp *QP) {
	s, sendCQ, recvCQ := qp.Stats(), qp.SendCQ(), qp.RecvCQ()
	r.line(1, "QP %#x: %s, %s", qp.QPN(), qp.transport.name, stateName(qp.state.State()))
	r.failure(2, s.LastError)
	r.queue(fmt.Sprint("sends to CQ ", sendCQ.node.Serial()), &qp.send.Work, s.Send)
	if qp.srq == nil {
		r.queue(fmt.Sprint("receives to CQ ", recvCQ.node.Serial()), &qp.recv.Work, s.Recv)
	} else {
		r.line(2, "receives from SRQ %d to CQ %d", qp.srq.node.Serial(), recvCQ.node.Serial())
	}
	r.waiters(sendCQ, &qp.send.Work, "send", "a SendWindow")
	r.waiters(recvCQ, &qp.recv.Work, "receive", "RecvRing.Next")
}

// waiters lists the calls that wait for a queue, for a sink that is attached to it, and for its Requests.
func (r *report) waiters(cq *CQ, q *queue.Work, kind, helper string) {
	requests, attached := q.List()
	cq.core.Lock()
	defer cq.core.Unlock()
	r.waiting(q.Progress.Waiters(), "a post or QP.Drain, for %ss", kind)
	listed := map[*queue.Sink]bool{nil: true}
	for _, sink := range attached {
		r.waiting(sink.Waiters(), "%s", helper)
		listed[sink] = true
	}
	for i, request := range requests {
		if !listed[request.Sink] {
			r.waiting(request.Sink.Waiters(), "Request.Wait, for %s %d, behind %d others", kind, request.ID, i)
			listed[request.Sink] = true
		}
	}
}

func (r *report) srq(s *SRQ) {
	r.line(1, "SRQ %d", s.node.Serial())
	r.queue("receives", &s.recv.Work, s.Stats())
	if cq := s.ringCQ.Load(); cq != nil {
		r.waiters(cq, &s.recv.Work, "receive", "RecvRing.Next")
	}
}

func (r *report) queue(name string, q *queue.Work, s QueueStats) {
	var notes string
	if requests, _ := q.List(); len(requests) > 0 {
		if requests[0].Sink == nil {
			notes = fmt.Sprintf("; the oldest has ID %d", requests[0].ID)
		}
		if !slices.ContainsFunc(requests, func(r queue.Outstanding) bool { return r.Due }) {
			notes += "; all are unsignalled, so no completion is due"
		}
	}
	if s.Partial {
		notes += "; a raw handle is in use, so there may be more"
	}
	r.line(2, "%s: %d outstanding, %d posted, %d completed, %d failed%s", name, s.Outstanding, s.Posted, s.Completed, s.Failed, notes)
}
