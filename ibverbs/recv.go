package ibverbs

import (
	"fmt"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/mlx5"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// Recv is room for one message. Its buffers need [LocalWrite], and are the
// device's until it completes. The zero Recv takes an empty message, or the
// immediate value of a write.
type Recv struct {
	// ID comes back in the completion. It is at most [MaxID].
	ID uint64
	// Buffer is filled first, and then More.
	Buffer Buffer
	More   []Buffer
}

// hasOneBuffer also checks the ID. It is small enough to be inlined.
func (r *Recv) hasOneBuffer() bool {
	return uint64(r.Buffer.length-1) < longestBuffer && r.ID>>63|uint64(len(r.More)) == 0
}

// PostRecv posts a chain of receives, and returns how many the queue accepted.
// Errors are as for [QP.PostSend]. It calls ibv_post_recv.
func (qp *QP) PostRecv(recvs ...Recv) (n int, err error) {
	if qp == nil {
		return 0, notMade("QP")
	}
	qp.recv.Lock()
	n, err = qp.recv.post(recvs, nil)
	qp.recv.Unlock()
	return n, err
}

// recvQueue is the receive queue of a QP, or an SRQ. Its lock guards all that changes.
type recvQueue struct {
	queue.Recv
	state  *qpstate.Machine // nil in an SRQ, which has no fast post
	pd     *PD
	need   Access          // of each buffer
	native *mlx5.RecvQueue // nil unless a lone request can be written with no wr
	// These describe a lone request, and list any other.
	wr       [1]verbs.RecvWR
	sge      verbs.SGE
	list     recvList
	requests requestSupply
	// servedUD and servedOthers say which types of QP have taken its receives.
	servedUD, servedOthers atomic.Bool
	inGo                   bool // the driver writes the device's queue itself
	// copies means that a poll may copy a message to its buffer's address. Without
	// it, need has addressable only until the first buffer that lacks that.
	copies bool
}

// expectCopies comes before an SRQ's receives go to a QP for which a poll may copy.
func (q *recvQueue) expectCopies() error {
	q.Lock()
	defer q.Unlock()
	if q.need&addressable == 0 {
		return fmt.Errorf("the QP's SRQ has been given receives for %w", errScattersToCQE)
	}
	q.copies = true
	return nil
}

// attach has the queue post to a QP of the device.
func (q *recvQueue) attach(hw driver.QP) {
	if q.Raw, q.Driver, q.inGo = hw.Raw, hw.Recvs, hw.Recvs != nil; hw.Poster != nil {
		q.Driver = recvPoster{q, hw.Poster}
	}
	q.native, _ = hw.Recvs.(*mlx5.RecvQueue)
	q.wr[0].SGList, q.wr[0].NumSGE = &q.sge, 1
}

// recvPoster posts through a driver.Poster.
type recvPoster struct {
	queue  *recvQueue
	poster driver.Poster
}

func (p recvPoster) PostRecv(chain *verbs.RecvWR) (*verbs.RecvWR, error) {
	return p.poster.PostRecv(p.queue.Direct, chain)
}

func (q *recvQueue) path() CallPath {
	q.Lock()
	defer q.Unlock()
	return q.pd.node.device.pathOf(q.Stack, q.inGo)
}

// postLast is sendQueue.postLast for a receive.
func (q *recvQueue) postLast() bool {
	q.Lock()
	defer q.Unlock()
	err := q.list.build(q, []Recv{{}})
	q.list.Entries[0].Flags, q.list.Flags = queue.Internal, queue.Internal
	return err == nil && q.PostLast(&q.list.RecvList)
}

// The queue's other methods are called with its lock held.

// post is sendQueue.post for receives.
func (q *recvQueue) post(recvs []Recv, sink *queue.Sink) (int, error) {
	if len(recvs) != 1 {
		return q.postChain(recvs, sink)
	}
	r := &recvs[0]
	entry, token := q.Next()
	if entry == nil || !q.state.TakesRecvs() || !r.hasOneBuffer() || !r.Buffer.serves(q.pd, q.need) {
		return q.postAny(recvs, sink)
	}
	r.Buffer.describe(&q.sge)
	if *entry = (queue.Entry{ID: r.ID, Key: q.sge.LKey}); r.Buffer.loan != 0 {
		entry.Flags = q.Lend(0, r.Buffer.use())
	}
	if sink != nil {
		entry.Flags |= q.Claim(sink)
	}
	q.Publish(1)
	if q.native != nil && q.native.PostOne(token, &q.sge) {
		return 1, nil
	}
	var bad *verbs.RecvWR
	var err error
	if q.wr[0].WRID = token; q.Driver == nil {
		bad, err = verbs.PostRecvDirect(q.Direct, q.Raw, &q.wr[0])
	} else {
		bad, err = q.Driver.PostRecv(&q.wr[0])
	}
	if bad == nil && err == nil {
		return 1, nil
	}
	return q.answered(q.wr[:], bad, err)
}

// postChain is post for several requests.
func (q *recvQueue) postChain(recvs []Recv, sink *queue.Sink) (int, error) {
	entries, token := q.Vacant(len(recvs))
	if len(entries) == 0 || !q.state.TakesRecvs() {
		return q.postAny(recvs, sink)
	}
	if len(recvs) != len(q.list.WRs) {
		q.list.resize(len(recvs), q.SGEs())
	}
	wrs := q.list.WRs
	if q.translateCommon(recvs, &wrs[0], entries, token) < len(recvs) {
		return q.postAny(recvs, sink)
	}
	bad, err := q.PostVacant(wrs, entries, sink)
	if bad == nil && err == nil {
		return len(recvs), nil
	}
	return q.answered(wrs, bad, err)
}

func (q *recvQueue) answered(wrs []verbs.RecvWR, bad *verbs.RecvWR, err error) (int, error) {
	n, err := q.Answered(wrs, bad, err)
	return n, q.pd.node.device.postError(err)
}

// translateCommon is sendQueue.translateCommon for receives of one buffer that is no pool's.
func (q *recvQueue) translateCommon(recvs []Recv, wr *verbs.RecvWR, entries []queue.Entry, token uint64) int {
	r, entry, left := &recvs[0], &entries[:len(recvs)][0], len(recvs)
	for checked := (*MR)(nil); uint64(r.Buffer.length-1) < longestBuffer && r.ID>>63|uint64(len(r.More))|r.Buffer.loan == 0; {
		if r.Buffer.mr != checked {
			if checked = r.Buffer.mr; !r.Buffer.serves(q.pd, q.need) {
				break
			}
		}
		sge, key := wr.SGList, checked.lkey
		sge.Addr, sge.Length, sge.LKey = checked.addr+uint64(r.Buffer.offset), uint32(r.Buffer.length), key
		wr.WRID, wr.NumSGE, entry.ID, entry.Key, entry.Flags = token, 1, r.ID, key, 0
		if left--; left == 0 {
			break
		}
		r, entry, wr, token = following(r), following(entry), wr.Next, token+1
	}
	return len(recvs) - left
}

// postAny is the general post.
func (q *recvQueue) postAny(recvs []Recv, sink *queue.Sink) (int, error) {
	if q.pd == nil {
		return 0, notMade("QP")
	}
	if len(recvs) == 0 || q.Refusal() != nil {
		return 0, q.Refusal()
	}
	if err := q.list.build(q, recvs); err != nil {
		return 0, err
	}
	return q.postList(&q.list, sink)
}

func (q *recvQueue) postList(l *recvList, sink *queue.Sink) (int, error) {
	n, err := q.Post(&l.RecvList, sink)
	if err != nil {
		err = q.pd.node.device.postError(err)
	}
	return n, err
}

// recvList is a sendList of receives.
type recvList struct {
	queue.RecvList
	scatterLists
}

func (l *recvList) resize(n, sges int) {
	if n > cap(l.WRs) {
		l.WRs = make([]verbs.RecvWR, max(n, 2*cap(l.WRs)))
		l.grow(&l.Requests, len(l.WRs), sges)
	}
	l.WRs = l.WRs[:n]
	var next *verbs.RecvWR
	for i := n - 1; i >= 0; i-- {
		wr := &l.WRs[i]
		wr.Next, wr.SGList, next = next, &l.sges[i*sges], wr
	}
}

// build checks and translates at least one request.
func (l *recvList) build(q *recvQueue, recvs []Recv) (err error) {
	if len(recvs) != len(l.WRs) {
		l.resize(len(recvs), q.SGEs())
	}
	wrs, entries := l.WRs, l.Entries
	l.Flags = 0
	for i := 0; i < len(recvs); i++ {
		if i += q.translateCommon(recvs[i:], &wrs[i], entries[i:], 0); i == len(recvs) {
			break
		}
		r, wr := &recvs[i], &wrs[i]
		if entries[i] = (queue.Entry{ID: r.ID}); r.ID > MaxID {
			return &requestError{i, r.ID, badID(r.ID)}
		}
		wr.NumSGE, _, err = l.gather(&l.Requests, i, q.pd, &r.Buffer, r.More, q.need)
		if err == errScattersToCQE && !q.copies {
			q.need &^= addressable
			return l.build(q, recvs)
		} else if err != nil {
			return &requestError{i, r.ID, err}
		}
		l.Flags |= entries[i].Flags
	}
	return nil
}
