package ibverbs

import (
	"github.com/genverbs/verbs"
)

// sendQueue is a QP's send queue.
type sendQueue struct {
	workQueue
	// unsignaled counts the requests since the last signalled one.
	unsignaled int
	list       sendList

	ops opSet
	// longest is the most bytes in a request, and longestPlain in one that needs no address.
	longest, longestPlain uint64
}

var errNotConnected = invalid("the QP is not connected")

// adjustment changes the ID or the flags of a request of this package's.
type adjustment func(i int, wr *verbs.SendWR)

func (qp *QP) postSend(sends []Send, adjust adjustment) (n int, err error) {
	q := &qp.send
	l, flags := &q.list, SendFlags(0)
	q.mu.Lock()
	// The common case is a plain chain as long as the last, and takes two calls.
	if q.refusal == nil && adjust == nil && len(sends) == len(l.wrs) {
		n, flags = translatePlainSends(l.wrs, sends, q.pd, q.longestPlain)
	}
	if n > 0 && n == len(sends) {
		l.quiet = flags&Unsignaled != 0
		n, err = q.submit(l)
	} else if n, err = 0, q.reconsider(); err == nil && len(sends) > 0 {
		n, err = q.post(sends, adjust)
	}
	q.mu.Unlock()
	return n, err
}

// postOther posts one signalled request by another verb.
func (q *sendQueue) postOther(id uint64, post func() error) error {
	if id > MaxID {
		return badID(id)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.reconsider(); err != nil {
		return err
	}
	if err := post(); err != nil {
		return q.postError(err)
	}
	q.unsignaled = 0
	return nil
}

// connected opens the queue.
func (q *sendQueue) connected() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusal == errNotConnected {
		q.refusal = nil
	}
}

// The rest is called with the lock held.

// reconsider returns the refusal, unless the QP was connected behind our back:
// through its raw handle, or on iWARP by the kernel.
func (q *sendQueue) reconsider() error {
	if q.refusal == errNotConnected {
		if state, err := q.qp.queryState(); err == nil && state >= verbs.IBV_QPS_RTS {
			q.refusal = nil
		}
	}
	return q.refusal
}

func (q *sendQueue) post(sends []Send, adjust adjustment) (int, error) {
	l := &q.list
	if err := l.build(q, sends); err != nil {
		return 0, err
	}
	if adjust != nil {
		for i := range l.wrs {
			adjust(i, &l.wrs[i])
		}
		l.quiet = true
	}
	return q.submit(l)
}

func (q *sendQueue) submit(l *sendList) (int, error) {
	if l.quiet {
		return q.submitQuiet(l.wrs)
	}
	bad, err := verbs.PostSendDirect(q.stack, q.raw, &l.wrs[0])
	if bad != nil || err != nil {
		return q.stopped(l.wrs, bad, err)
	}
	q.unsignaled = 0
	return len(l.wrs), nil
}

// submitQuiet stops short of a queue full of unsignalled requests.
func (q *sendQueue) submitQuiet(wrs []verbs.SendWR) (int, error) {
	n, unsignaled := q.admit(wrs)
	if n == 0 {
		return 0, ErrQueueFull
	}
	var full error
	if n < len(wrs) {
		full, wrs[n-1].Next = ErrQueueFull, nil
		defer func() { wrs[n-1].Next = &wrs[n] }()
	}
	if bad, err := verbs.PostSendDirect(q.stack, q.raw, &wrs[0]); bad != nil || err != nil {
		return q.stopped(wrs[:n], bad, err)
	}
	q.unsignaled = unsignaled
	return n, full
}

// admit returns how many requests may be posted, and q.unsignaled after them.
func (q *sendQueue) admit(wrs []verbs.SendWR) (n, unsignaled int) {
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

// stopped accounts for a chain that the provider did not simply accept.
func (q *sendQueue) stopped(wrs []verbs.SendWR, bad *verbs.SendWR, err error) (n int, _ error) {
	if bad != nil {
		n = indexOf(wrs, bad)
	} else if q.pd.node.device.provider.QueuesBeforeFailing() {
		n = len(wrs)
	}
	_, q.unsignaled = q.admit(wrs[:n])
	return n, q.postError(err)
}

// indexOf returns the place of a request in its chain.
func indexOf[WR verbs.SendWR | verbs.RecvWR](wrs []WR, wr *WR) int {
	for i := range wrs {
		if &wrs[i] == wr {
			return i
		}
	}
	return 0
}
