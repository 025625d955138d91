package ibverbs

import (
	"cmp"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/ledger"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// sendQueue is a QP's send queue.
type sendQueue struct {
	workQueue
	raw   *verbs.QP
	sends driver.Sends
	// unsignaled counts the requests since the last signalled one.
	unsignaled int
	list       sendList
	hidden     []hiddenSend
	hider      *owner // see newHider

	ops     opSet
	flushes bool // see QPConfig.Flush
	// signalsAll means that the device gives every request a completion.
	signalsAll bool
	// longest is the most bytes in a request, and longestPlain in one that needs no address.
	longest, longestPlain uint64
}

// hiddenSend is a request of the current post that is signalled only for the device's sake.
type hiddenSend struct {
	index int
	id    uint64
}

var errNotConnected = invalid("the QP is not connected")

// adjustment changes the flags of a claimed request, or its claim's ID.
type adjustment func(i int, wr *verbs.SendWR)

// postSend makes few calls for the bulk of all traffic, since each shows beside
// a provider's twenty nanoseconds. That is a plain chain as long as the last, on
// a healthy queue with room for it.
func (qp *QP) postSend(sends []Send) (int, error) {
	if qp == nil {
		return 0, notMade("QP")
	}
	q := &qp.send
	q.mu.Lock()
	if !q.plain || len(sends) != len(q.list.wrs) || len(sends) == 0 || q.unsignaled+len(sends) >= q.depth {
		return q.postAny(sends)
	}
	entries := q.ledger.Vacant(len(sends))
	if entries == nil || qp.state.phase() != phaseReady {
		return q.postAny(sends)
	}
	if q.cq.rationed.Load() {
		return q.postAny(sends)
	}
	first := &q.list.wrs[0]
	// A lone request saves the call too.
	n, unsignaled := len(sends), 0
	if s := &sends[0]; n == 1 && s.Flags == 0 && s.hasOneBuffer(q) && s.Buffer.mr.serves(q.pd) && s.setPlainOp(first) {
		s.Buffer.describe(first.SGList)
		first.WRID, first.NumSGE, first.SendFlags, entries[0] = s.ID, 1, verbs.IBV_SEND_SIGNALED, ledger.NewEntry(s.ID, 0)
	} else if translated, flags := q.translatePlain(first, sends, entries); translated < n {
		return q.postAny(sends)
	} else if flags&Unsignaled != 0 {
		unsignaled = markUnsignaled(sends, entries, q.unsignaled)
	}
	q.ledger.Publish(n)
	var bad *verbs.SendWR
	var err error
	if q.sends == nil {
		bad, err = verbs.PostSendDirect(q.stack, q.raw, first)
	} else {
		bad, err = q.sends.PostSend(first)
	}
	if bad != nil || err != nil || q.checksForSilence {
		n, err = q.submitted(q.list.wrs, unsignaled, bad, err)
		q.mu.Unlock()
		return n, err
	}
	q.unsignaled = unsignaled
	q.mu.Unlock()
	return n, nil
}

// postAny is postSend for every other case. It releases the lock.
func (q *sendQueue) postAny(sends []Send) (n int, err error) {
	if err = q.checkOpen(); err == nil && len(sends) > 0 {
		if err = q.list.build(q, sends); err == nil {
			n, err = q.submit(q.list.wrs)
		}
	}
	q.mu.Unlock()
	return n, err
}

// postClaimed posts requests whose completions go to o.
func (q *sendQueue) postClaimed(sends []Send, o *owner, adjust adjustment) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.checkOpen(); err != nil {
		return 0, err
	}
	if err := q.list.build(q, sends); err != nil {
		return 0, err
	}
	for i := range q.list.wrs {
		adjust(i, &q.list.wrs[i])
	}
	return q.submitCarefully(q.list.wrs, o)
}

// postOther posts one signalled request by another verb.
func (q *sendQueue) postOther(id uint64, post func() error) error {
	if id > MaxID {
		return badID(id)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.checkOpen(); err != nil {
		return err
	}
	n := q.room(1)
	if n > 0 {
		q.stage(0, id, 0, nil)
	}
	n, err := q.commit(n, 1, false, func(int) (int, error) {
		if err := post(); err != nil {
			return 0, err
		}
		return 1, nil
	})
	if n > 0 {
		q.unsignaled = 0
	}
	return err
}

// The rest is called with the lock held.

// checkOpen returns why the queue takes no request. The QP may have been
// connected unseen: through its raw handle, or on iWARP by the kernel.
func (q *sendQueue) checkOpen() error {
	switch {
	case q.qp == nil:
		return notMade("QP")
	case q.refusal != nil || q.qp.state.phase() >= phaseReady:
		return q.refusal
	}
	switch state, err := q.qp.deviceState(); {
	case err != nil || state < verbs.IBV_QPS_RTS:
		return errNotConnected
	case state == verbs.IBV_QPS_ERR:
		q.qp.fail(nil)
	default:
		q.qp.state.advance(phaseReady)
	}
	return nil
}

// submit posts a chain of at least one unclaimed request.
func (q *sendQueue) submit(wrs []verbs.SendWR) (int, error) {
	if !q.plain || q.qp.state.phase() != phaseReady || q.cq.rationed.Load() ||
		q.ledger.Room() < len(wrs) || q.unsignaled+len(wrs) >= q.depth {
		return q.submitCarefully(wrs, nil)
	}
	unsignaled := q.unsignaled
	for i := range wrs {
		if wr := &wrs[i]; wr.SendFlags&verbs.IBV_SEND_SIGNALED != 0 {
			unsignaled = 0
			q.ledger.Stage(i, wr.WRID, 0)
		} else {
			unsignaled++
			q.ledger.Stage(i, wr.WRID, ledger.Unsignaled)
		}
	}
	q.ledger.Publish(len(wrs))
	var bad *verbs.SendWR
	var err error
	if q.sends == nil {
		bad, err = verbs.PostSendDirect(q.stack, q.raw, &wrs[0])
	} else {
		bad, err = q.sends.PostSend(&wrs[0])
	}
	return q.submitted(wrs, unsignaled, bad, err)
}

// submitted follows the device's answer to a chain that the ledger has whole.
func (q *sendQueue) submitted(wrs []verbs.SendWR, unsignaled int, bad *verbs.SendWR, err error) (int, error) {
	if bad != nil || err != nil {
		n, err := q.refused(len(wrs), q.acceptedOf(wrs, bad, err), true, err)
		return q.finishPost(wrs, n, err)
	}
	q.unsignaled = unsignaled
	if q.checksForSilence {
		q.qp.checkSoon()
	}
	return len(wrs), nil
}

func (q *sendQueue) submitCarefully(wrs []verbs.SendWR, o *owner) (int, error) {
	if err := q.checkOpen(); err != nil {
		return 0, err
	}
	n, _ := q.admit(wrs[:q.room(len(wrs))])
	q.hidden = q.hidden[:0]
	for i := range wrs[:n] {
		wr, flags, claimant := &wrs[i], ledger.Flags(0), o
		if q.overtakesReads && wr.Opcode == verbs.IBV_WR_RDMA_READ {
			flags = ledger.Read
		}
		switch {
		case wr.SendFlags&verbs.IBV_SEND_SIGNALED != 0:
		case (q.mustSignal(wr) || flags == ledger.Read) && (o != nil || !q.exposed): // only the ledger can hide its completion
			flags, q.hidden = flags|ledger.Hidden, append(q.hidden, hiddenSend{i, wr.WRID})
			claimant = cmp.Or(o, q.hider)
		case q.pd.node.device.quirks.SignalsEverySend:
			return 0, inRequest(i, wr.WRID, errCannotHide)
		default:
			flags = ledger.Unsignaled
		}
		wr.WRID = q.stage(i, wr.WRID, flags, claimant)
	}
	n, err := q.commit(n, len(wrs), o != nil, func(n int) (int, error) { return q.toDevice(wrs[:n]) })
	for _, h := range q.hidden { // a prepared chain is posted again
		wrs[h.index].WRID = h.id
	}
	return q.finishPost(wrs, n, err)
}

// mustSignal reports whether the device needs a request to be signalled.
func (q *sendQueue) mustSignal(wr *verbs.SendWR) bool {
	h := &q.pd.node.device.quirks
	var length uint64
	for _, sge := range unsafe.Slice(wr.SGList, wr.NumSGE) {
		length += uint64(sge.Length)
	}
	return q.signalsAll || h.ReadsUnsignaledLate && length >= quirks.ZeroCopyFrom
}

// toDevice posts the start of a chain, and leaves the chain as it was.
func (q *sendQueue) toDevice(wrs []verbs.SendWR) (int, error) {
	last := &wrs[len(wrs)-1]
	next := last.Next
	last.Next = nil
	q.toggleHidden(wrs)
	var bad *verbs.SendWR
	var err error
	if q.sends == nil {
		bad, err = verbs.PostSendDirect(q.stack, q.raw, &wrs[0])
	} else {
		bad, err = q.sends.PostSend(&wrs[0])
	}
	q.toggleHidden(wrs)
	last.Next = next
	return q.acceptedOf(wrs, bad, err), err
}

func (q *sendQueue) toggleHidden(wrs []verbs.SendWR) {
	for _, h := range q.hidden {
		if h.index < len(wrs) {
			wrs[h.index].SendFlags ^= verbs.IBV_SEND_SIGNALED
		}
	}
}

func (q *sendQueue) acceptedOf(wrs []verbs.SendWR, bad *verbs.SendWR, err error) int {
	if bad == nil && q.pd.node.device.quirks.QueuesWithoutBadWR {
		return len(wrs)
	}
	return acceptedOf(wrs, bad, err)
}

// finishPost follows a post that got n requests accepted.
func (q *sendQueue) finishPost(wrs []verbs.SendWR, n int, err error) (int, error) {
	_, q.unsignaled = q.admit(wrs[:n])
	if err != nil && n < len(wrs) && !isQueueFull(err) {
		err = q.pd.node.device.explain(err, featuresOf(wrs[n].Opcode)...)
	}
	return n, err
}

// admit stops short of a queue full of unsignalled requests. It returns how
// many may be posted, and q.unsignaled after them.
func (q *sendQueue) admit(wrs []verbs.SendWR) (n, unsignaled int) {
	if q.signalsAll {
		return len(wrs), 0
	}
	unsignaled = q.unsignaled
	for i := range wrs {
		switch {
		case wrs[i].SendFlags&verbs.IBV_SEND_SIGNALED != 0:
			unsignaled = 0
		case unsignaled+1 >= q.depth:
			return i, unsignaled
		default:
			unsignaled++
		}
	}
	return len(wrs), unsignaled
}
