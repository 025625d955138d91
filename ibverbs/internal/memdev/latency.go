package memdev

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/genverbs/verbs"
)

// flight is the state of a request on a device with [Config.Latency].
type flight struct {
	due time.Time
	// sum is of the source buffers at the post, if summed is set.
	sum           uint64
	summed, begun bool
	// admitted is set for a write to a QP with the quirk WritesAfterError. It lasts until that QP's reset.
	admitted *account
}

// launch starts a request's flight.
func (q *qp) launch(r *request) {
	r.flight = flight{due: time.Now().Add(q.dev.config.Latency)}
	// A fence lets an earlier read fill the source.
	if !r.op.fetches && r.flags&(verbs.IBV_SEND_INLINE|verbs.IBV_SEND_FENCE) == 0 && r.length > 0 && q.resolveLocal(r) == success {
		r.sum, r.summed = q.net.sumLocal(), true
	}
}

var sumSeed = maphash.MakeSeed()

func (n *Network) sumLocal() uint64 {
	var h maphash.Hash
	h.SetSeed(sumSeed)
	for _, memory := range n.local[1:] {
		_, _ = h.Write(memory)
	}
	return h.Sum64()
}

// checkSource reports a request whose memory, in net.local, is not what was posted.
func (q *qp) checkSource(r *request) {
	if r.summed && q.net.misuse == nil && r.sum != q.net.sumLocal() {
		q.net.misuse = fmt.Errorf("a buffer changed in flight: the %d bytes at %#x of an %v on QP %#x of %s at %v",
			r.length, r.sges[0].Addr, r.op.code, q.raw.QPNum, q.dev.Name(), q.dev.Addr())
	}
}

// inFlight reports whether the first request is still on its way. The QP runs again when it arrives.
func (q *qp) inFlight(r *request) bool {
	left := time.Until(r.due)
	if left <= 0 {
		return false
	}
	if !r.begun {
		r.begun = true
		q.begin(r)
	}
	q.wakeAfter(&q.arrival, left)
	return true
}

// transfer is data on its way into the buffers of a read or a receive, with
// the quirk OutlivesReset. Its QP flushes nothing before it has landed.
type transfer struct {
	id      uint64
	buffers [][]byte
	data    []byte
	due     time.Time
}

// begin hands a request's data to the QP that will write it, if that has the quirk.
func (q *qp) begin(r *request) {
	if q.kind != verbs.IBV_QPT_RC || r.length == 0 {
		return
	}
	to := q.destination(r)
	if !q.accepts(to, r) || q.resolveLocal(r) != success {
		return
	}
	local := q.net.local[1:]
	switch {
	case r.op.code == verbs.IBV_WR_RDMA_READ && q.quirks.OutlivesReset:
		if data := to.exposed(&r.remote, r.length, r.op.access); data != nil {
			q.expect(&transfer{r.id, slices.Clone(local), slices.Clone(data), r.due})
		}
	case r.op.access == verbs.IBV_ACCESS_REMOTE_WRITE && to.quirks.WritesAfterError:
		r.admitted = to.recvd
	case r.op.consumes && r.op.access == 0 && to.quirks.OutlivesReset && to.srq == nil && to.recvs.posted.len() > 0:
		first := to.recvs.posted.at(0)
		if buffers, ok := to.dev.keys.resolve(nil, to.pd, first.sges, r.length, verbs.IBV_ACCESS_LOCAL_WRITE); ok && r.length <= first.length {
			to.expect(&transfer{first.id, buffers, bytes.Join(local, nil), r.due})
		}
	}
}

// straggle lands a write, from net.local, that was on its way when this QP failed.
func (q *qp) straggle(r *request) {
	if r.admitted == q.recvd && q.state == verbs.IBV_QPS_ERR {
		if memory := q.exposed(&r.remote, r.length, r.op.access); memory != nil {
			copyAll([][]byte{memory}, q.net.local)
			q.dev.use([][]byte{memory}, true)
		}
	}
	r.admitted = nil
}

func (q *qp) expect(t *transfer) {
	q.transfers = append(q.transfers, t)
	q.schedule()
}

// land writes the transfers that are due, whatever has become of their requests and regions.
func (q *qp) land() {
	if len(q.transfers) == 0 {
		return
	}
	now := time.Now()
	q.transfers = slices.DeleteFunc(q.transfers, func(t *transfer) bool {
		if t.due.After(now) {
			return false
		}
		q.scatter(t.id, t.buffers, [][]byte{t.data})
		return true
	})
	if len(q.transfers) == 0 {
		q.schedule() // a flush may have waited
		return
	}
	q.wakeAfter(&q.landing, slices.MinFunc(q.transfers, func(a, b *transfer) int { return a.due.Compare(b.due) }).due.Sub(now))
}

// halt ends all that is in progress, on a QP that is destroyed or whose device has failed.
func (q *qp) halt() {
	q.transfers = nil
	for _, timer := range []*time.Timer{q.arrival, q.landing} {
		if timer != nil {
			timer.Stop()
		}
	}
}
