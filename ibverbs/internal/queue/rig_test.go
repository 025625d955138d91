package queue

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	success = verbs.IBV_WC_SUCCESS
	flushed = verbs.IBV_WC_WR_FLUSH_ERR
	broken  = verbs.IBV_WC_LOC_PROT_ERR
)

// deviceCQ gives the completions that a test sends to it.
type deviceCQ chan verbs.WC

func (deviceCQ) Arm(bool) error { return nil }

func (d deviceCQ) Poll(wcs []verbs.WC) (int, error) {
	n := min(len(wcs), len(d))
	for i := range n {
		wcs[i] = <-d
	}
	return n, nil
}

func newDeviceCQ(size int) driver.CQ {
	return driver.CQ{Raw: &verbs.CQ{CQE: int32(size)}, Completions: make(deviceCQ, size)}
}

// deviceQueue keeps what is posted, and completes nothing by itself.
type deviceQueue struct {
	tokens    []uint64
	signalled []bool
	// refusal, if it is set, is for every request once the queue has had so many.
	refusal error
	takes   int
}

func (d *deviceQueue) take(token uint64, signalled bool) bool {
	if d.refusal != nil && len(d.tokens) >= d.takes {
		return false
	}
	d.tokens, d.signalled = append(d.tokens, token), append(d.signalled, signalled)
	return true
}

func (d *deviceQueue) PostSend(wr *verbs.SendWR) (*verbs.SendWR, error) {
	for ; wr != nil; wr = wr.Next {
		if !d.take(wr.WRID, wr.SendFlags&verbs.IBV_SEND_SIGNALED != 0) {
			return wr, d.refusal
		}
	}
	return nil, nil
}

func (d *deviceQueue) PostRecv(wr *verbs.RecvWR) (*verbs.RecvWR, error) {
	for ; wr != nil; wr = wr.Next {
		if !d.take(wr.WRID, true) {
			return wr, d.refusal
		}
	}
	return nil, nil
}

type testCQ struct {
	CQ
	t     *testing.T
	wakes int
	// refusesResize makes it a [Supplier] that only adds.
	refusesResize bool
}

func newCQ(t *testing.T, size int, rules CQRules) *testCQ {
	cq := &testCQ{t: t}
	cq.Init(newDeviceCQ(size), rules, func() { cq.wakes++ })
	return cq
}

func (cq *testCQ) Add(size int) (driver.CQ, error) { return newDeviceCQ(size), nil }

func (cq *testCQ) Resize(hw driver.CQ, size int) error {
	if cq.refusesResize {
		return syscall.ENOMEM
	}
	hw.Raw.CQE = int32(size)
	return nil
}

// end is a completion as its taker sees it.
type end struct {
	id     uint64
	status verbs.WCStatus
}

func endsOf(wcs []verbs.WC) (ends []end) {
	for _, wc := range wcs {
		ends = append(ends, end{wc.WRID, wc.Status})
	}
	return ends
}

// expect polls until the CQ is empty, a few at a time, so that some pass through the backlog.
func (cq *testCQ) expect(want ...end) {
	cq.t.Helper()
	var got []end
	for buf := make([]verbs.WC, 3); ; {
		n, err := cq.Poll(buf)
		require.NoError(cq.t, err)
		if got = append(got, endsOf(buf[:n])...); n == 0 {
			break
		}
	}
	require.Equal(cq.t, want, got)
}

// testQP is a pair, its device and its owner.
type testQP struct {
	Pair
	sent, received deviceQueue
	hw             deviceCQ
	// failed is what it answers as an owner, and heard what it was told.
	failed bool
	heard  []verbs.WCStatus
}

func (qp *testQP) Admit(bool, bool) (bool, error) { return qp.failed, nil }
func (qp *testQP) Posted()                        {}
func (qp *testQP) Failed(wc *verbs.WC, _ bool)    { qp.heard = append(qp.heard, wc.Status) }

func (qp *testQP) Refused(err error, _, _ bool) bool {
	qp.failed = qp.failed || err == syscall.EIO
	return qp.failed
}

// newQP gives both queues the rules. srq may be nil.
func (cq *testCQ) newQP(qpn uint32, rules Rules, srq *testSRQ) *testQP {
	qp, recv := new(testQP), rules
	if qp.Send, qp.Recv = (&Send{Driver: &qp.sent}), (&Recv{Driver: &qp.received}); srq != nil {
		qp.Shared, recv.Depth = &srq.Shared, 0
	}
	sendRoom, _, err := cq.Reserve(rules.Depth, nil)
	require.NoError(cq.t, err)
	recvRoom, _, err := cq.Reserve(recv.Depth, qp.Shared)
	require.NoError(cq.t, err)
	qp.hw, _ = sendRoom.Device().Completions.(deviceCQ)
	qp.Init(qp, rules, recv, sendRoom, recvRoom)
	qp.Locked(func() {
		qp.Fit()
		_, err = qp.Join(qpn)
	})
	require.NoError(cq.t, err)
	cq.t.Cleanup(qp.close)
	return qp
}

func (qp *testQP) close() {
	qp.Locked(func() {
		qp.Drop(syscall.EBADF)
		if qp.Close(); qp.Shared != nil {
			qp.Shared.Leave(&qp.Pair, false)
		}
	})
}

// oneQP returns a QP of the number 1 on a CQ of its own.
func oneQP(t *testing.T, rules Rules) (*testCQ, *testQP) {
	cq := newCQ(t, 64, CQRules{})
	return cq, cq.newQP(1, rules, nil)
}

// complete has the device complete some of the requests that a queue was given, by their order.
func (qp *testQP) complete(q *deviceQueue, status verbs.WCStatus, indices ...int) {
	for _, i := range indices {
		qp.hw <- verbs.WC{WRID: q.tokens[i], Status: status, QPNum: qp.qpn}
	}
}

func numbered(ids ...uint64) (entries []Entry) {
	for _, id := range ids {
		entries = append(entries, Entry{ID: id})
	}
	return entries
}

func requestsOf(entries []Entry) (r Requests) {
	for _, e := range entries {
		r.Entries, r.Flags = append(r.Entries, e), r.Flags|e.Flags
	}
	return r
}

func (qp *testQP) postList(r Requests, sink *Sink, pace *Pace) (int, error) {
	l := &SendList{WRs: make([]verbs.SendWR, len(r.Entries)), Requests: r}
	for i := range l.WRs {
		if l.WRs[i].SendFlags = verbs.SendFlags(^r.Entries[i].Flags & Unsignaled); i > 0 {
			l.WRs[i-1].Next = &l.WRs[i]
		}
	}
	qp.Send.Lock()
	defer qp.Send.Unlock()
	return qp.Send.Post(l, sink, pace)
}

func (qp *testQP) post(sink *Sink, entries ...Entry) (int, error) {
	return qp.postList(requestsOf(entries), sink, nil)
}

func postRecvs(q *Recv, sink *Sink, ids ...uint64) (int, error) {
	l := &RecvList{WRs: make([]verbs.RecvWR, len(ids)), Requests: requestsOf(numbered(ids...))}
	for i := range l.WRs[1:] {
		l.WRs[i].Next = &l.WRs[i+1]
	}
	q.Lock()
	defer q.Unlock()
	return q.Post(l, sink)
}

// all takes the result of a post that must have been accepted whole.
func all(_ int, err error) {
	if err != nil {
		panic(err)
	}
}

type testSRQ struct {
	Shared
	queue  Recv
	device deviceQueue
}

func newSRQ(t *testing.T, depth int) *testSRQ {
	s := new(testSRQ)
	s.queue.Driver = &s.device
	s.Init(&s.queue, Rules{Depth: depth})
	t.Cleanup(func() { s.Close(syscall.EBADF) })
	return s
}
