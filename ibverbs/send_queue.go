package ibverbs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/mlx5"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/queuelock"
)

// sendQueue is a QP's send queue. Its lock guards all that changes.
type sendQueue struct {
	queue.Send
	state  *qpstate.Machine
	pd     *PD
	common commonOps
	native *mlx5.SendQueue // nil unless a lone request can be written with no wr
	// These describe a lone request, and list any other.
	wr       [1]verbs.SendWR
	sge      verbs.SGE
	inline   []byte
	list     sendList
	requests requestSupply

	cq        *CQ
	transport *transport
	// turn is held by the one caller that waits for room, and the others follow in order.
	turn *queuelock.Turn
	ops  opSet
	// longest is the most bytes in a message, and longestRDMA in a read or a write.
	longest, longestRDMA uint64
	maxInline            int
	// signalsAll means that the device gives every request a completion.
	signalsAll bool
	// copies means that a poll may copy what a request fetches to its buffer's address. It never changes.
	copies bool
	// noReads means that the peer serves no reads.
	noReads bool
	inGo    bool // the driver writes the device's queue itself
	// paced means that a window may end on unsignalled requests.
	paced atomic.Bool
}

// describe works out what the queue allows.
func (q *sendQueue) describe(port *verbs.PortAttr, hw driver.QP, maxInline uint32) {
	d, t := q.pd.node.device, q.transport
	if q.longest = min(uint64(cmp.Or(port.MaxMsgSz, longestBuffer)), longestBuffer); t.onePacket {
		q.longest = 128 << port.ActiveMTU
	}
	if q.ops, q.longestRDMA, q.maxInline = t.ops, q.longest, int(maxInline); t.kind == QPTypeSRD {
		q.longestRDMA = cmp.Or(uint64(hw.MaxRDMASize), q.longest)
	}
	for op := range Op(len(opcodes)) {
		if (t.failsOnUnknownOp || d.transport == verbs.IBV_TRANSPORT_IWARP) && d.lacking(op) != nil {
			q.ops &^= 1 << op
		}
	}
	q.wr[0].SGList, q.inline = &q.sge, make([]byte, q.maxInline)
	q.allowReads(true)
}

// needs returns what the buffers of an operation must have.
func (q *sendQueue) needs(op Op) Access {
	need, faults := Access(0), verbs.IBV_ODP_SUPPORT_SEND
	switch {
	case op == OpRead:
		need, faults = LocalWrite, verbs.IBV_ODP_SUPPORT_READ
	case fetchesOps.has(op):
		need, faults = LocalWrite, verbs.IBV_ODP_SUPPORT_ATOMIC
	case rdmaOps.has(op):
		faults = verbs.IBV_ODP_SUPPORT_WRITE
	case q.transport.kind == verbs.IBV_QPT_RAW_PACKET: // libmlx5's copy_eth_inline_headers
		need = addressable
	}
	if need == LocalWrite && q.copies {
		need |= addressable
	}
	return need | q.pd.node.device.pinnedFor(q.transport, faults)
}

// allowReads also finds the common operations.
func (q *sendQueue) allowReads(allowed bool) {
	d := q.pd.node.device
	q.noReads, q.common = !allowed, commonOps{}
	if q.transport.needsDestination() || q.signalsAll || d.quirks.ReadsUnsignaledLate || d.quirks.OvertakesReads || d.quirks.OutlivesReset {
		return
	}
	for _, op := range [...]Op{OpSend, OpSendImm, OpWrite, OpWriteImm, OpRead} {
		c := commonOp{longest: uint32(q.longest), inlineBelow: uint32(q.maxInline) + 1, opcode: opcodes[op], need: q.needs(op)}
		if messageOps.has(op) {
			c.anyRemote = math.MaxUint64
		} else if op == OpRead {
			c.inlineBelow = 0
		}
		if q.ops.has(op) && (op != OpRead || allowed && d.transport != verbs.IBV_TRANSPORT_IWARP) {
			q.common[op] = c
		}
	}
}

// attach has the queue post to a QP of the device.
func (q *sendQueue) attach(hw driver.QP) {
	q.native, _ = hw.Sends.(*mlx5.SendQueue)
	if q.Raw, q.Driver, q.inGo = hw.Raw, hw.Sends, hw.Sends != nil; hw.Poster != nil {
		q.Driver = builder{q, hw.Poster}
	}
}

// builder posts through a driver.Poster.
type builder struct {
	queue  *sendQueue
	poster driver.Poster
}

// PostSend keeps the CQ's pollers out. The provider holds a spinlock from call to
// call, and a direct poll that spun on it would deadlock with the garbage collector.
func (b builder) PostSend(chain *verbs.SendWR) (*verbs.SendWR, error) {
	b.queue.cq.core.Lock()
	defer b.queue.cq.core.Unlock()
	return b.poster.PostSend(b.queue.Direct, chain)
}

func (q *sendQueue) path() CallPath {
	q.Lock()
	defer q.Unlock()
	return q.pd.node.device.pathOf(q.Stack, q.inGo)
}

// PostSend posts a chain of requests, and returns how many the queue accepted.
// Each of those gets a completion, unless it is [Unsignaled]. It calls ibv_post_send.
//
// If any request is invalid, none is posted. [ErrQueueFull] means that the rest
// can be posted once completions have been taken. The last free place is kept
// for a signalled request, without which the queue would stay full for ever.
func (qp *QP) PostSend(sends ...Send) (n int, err error) {
	if qp == nil {
		return 0, notMade("QP")
	}
	qp.send.Lock()
	n, err = qp.send.post(sends, nil, nil)
	qp.send.Unlock()
	return n, err
}

// PostFlush posts a signalled request that completes once earlier writes to a
// range of the peer's memory are visible to all (IBV_FLUSH_GLOBAL) or are in
// persistent memory (IBV_FLUSH_PERSISTENT). It needs [QPConfig.Flush].
func (qp *QP) PostFlush(id uint64, target Remote, placement verbs.PlacementType) error {
	switch {
	case made(qp) != nil:
		return made(qp)
	case !qp.hw.flushes(): // the provider's slot holds garbage unless it was asked for
		return fmt.Errorf("post flush: %w: the QP was created without QPConfig.Flush", errors.ErrUnsupported)
	case placement == 0 || placement&^(verbs.IBV_FLUSH_GLOBAL|verbs.IBV_FLUSH_PERSISTENT) != 0:
		return invalid("unknown placement %v", placement)
	case target == Remote{} || target.Addr+target.Len < target.Addr: // what Remote.Slice gives for a range out of bounds
		return fmt.Errorf("post flush of %d bytes at %#x: %w", target.Len, target.Addr, ErrRange)
	case target.Len > math.MaxUint32:
		return invalid("a flush has %d bytes, and the most is %d", target.Len, uint32(math.MaxUint32))
	}
	return qp.send.postBy(id, func(id uint64) error {
		return qp.node.device.driver.PostFlush(qp.hw.QP, driver.Flush{ID: id, Addr: target.Addr, Length: target.Len, Key: target.Key, Placement: placement})
	})
}

// postBy posts one signalled request by another verb.
func (q *sendQueue) postBy(id uint64, post func(id uint64) error) error {
	if id > MaxID {
		return badID(id)
	}
	q.Lock()
	defer q.Unlock()
	return q.pd.node.device.postError(q.PostBy(id, post))
}

// whenRoom calls post, with the lock held, until the queue accepts something, or
// the sink stops. It polls for room. closed, which may be nil, ends its wait for its turn.
func (q *sendQueue) whenRoom(ctx context.Context, sink *queue.Sink, closed <-chan struct{}, post func() (int, error)) (n int, err error) {
	if err := q.turn.Take(ctx, closed); err != nil {
		return 0, err
	}
	defer q.turn.End()
	for {
		ended := q.Ended()
		if q.Lock(); !sink.Stopped() {
			n, err = post()
		}
		q.Unlock()
		switch {
		case err != ErrQueueFull:
			return n, err
		case n > 0:
			return n, nil
		}
		if err = q.cq.await(ctx, &q.Progress, func() (bool, error) {
			// What a failed QP holds is flushed soon, even if no completion is due.
			if moved := q.Ended() != ended || sink.Stopped(); moved || q.Due() || q.Len() > 0 && q.state.Phase() >= qpstate.Failed {
				return moved, nil
			}
			return false, ErrQueueFull // of requests that the ledger does not have
		}); err != nil {
			return 0, err
		}
	}
}

// endIdleRun ends a window's unsignalled requests if no completion is due, in
// which case the window and the queue have room. It reports false if one is.
func (q *sendQueue) endIdleRun() bool {
	q.Lock()
	defer q.Unlock()
	q.cq.core.Lock()
	due, window := q.Due(), q.OldestSink()
	if q.cq.core.Unlock(); !due && window != nil {
		_, _ = q.signalRun(window) // a queue that refuses has ended its requests, or soon will
	}
	return !due
}

// awaitIdleRun calls endIdleRun once it applies, unless needless is closed by then.
func (q *sendQueue) awaitIdleRun(ctx context.Context, needless <-chan struct{}) {
	for q.cq.await(ctx, &q.Progress, func() (bool, error) { return !q.Due(), nil }) == nil {
		select {
		case <-needless:
			return
		default:
		}
		if q.endIdleRun() {
			return
		}
	}
}

// postLast gives the device a request that nobody hears of, and reports whether it took it.
func (q *sendQueue) postLast(last Send) bool {
	q.Lock()
	defer q.Unlock()
	return q.buildInternal(last) == nil && q.PostLast(&q.list.SendList)
}

// The rest is called with the lock held.

// post is the fast post, of common requests on a healthy queue that has room.
// It makes few calls, since each shows beside a provider's twenty nanoseconds.
func (q *sendQueue) post(sends []Send, sink *queue.Sink, pace *queue.Pace) (int, error) {
	if len(sends) != 1 {
		return q.postChain(sends, sink, pace)
	}
	s := &sends[0]
	entry, token := q.Next()
	if entry == nil || q.Run+1 >= q.Depth || !s.isSimple() {
		return q.postAny(sends, sink, pace)
	}
	if !q.state.TakesSends() {
		return q.postAny(sends, sink, pace)
	}
	op, flags, sge := &q.common[s.Op&7], queue.Flags(s.Flags&Unsignaled), &q.sge
	if b := &s.Buffer; s.hasOneBuffer(op) {
		if !b.serves(q.pd, op.need) {
			return q.postAny(sends, sink, pace)
		}
		b.describe(sge)
		if entry.Key = b.mr.lkey; b.loan != 0 {
			flags |= q.Lend(0, b.use())
		}
	} else if entry.Key, sge = 0, nil; !s.hasInline(op) {
		return q.postAny(sends, sink, pace)
	}
	if sink != nil {
		flags = flags&^queue.Unsignaled | pace.Next(true) | q.Claim(sink)
	}
	run, options := q.Run, verbs.SendFlags(s.Flags&^Unsignaled)
	if q.Run++; flags&queue.Unsignaled == 0 {
		q.Run, options = 0, options|verbs.IBV_SEND_SIGNALED
	}
	entry.ID, entry.Flags = s.ID, flags
	q.Publish(1)
	if q.native != nil && q.native.PostOne(token, op.opcode, options, s.Imm, s.Remote.Addr, s.Remote.Key, sge, &s.Inline) {
		return 1, nil
	}
	wr := &q.wr[0]
	wr.WRID, wr.NumSGE, wr.Opcode, wr.SendFlags = token, 1, op.opcode, options
	if s.describe(wr); sge == nil {
		q.copyInline(s.Inline)
	}
	var bad *verbs.SendWR
	var err error
	if q.Driver == nil {
		bad, err = verbs.PostSendDirect(q.Direct, q.Raw, wr)
	} else {
		bad, err = q.Driver.PostSend(wr)
	}
	if bad == nil && err == nil {
		return 1, nil
	}
	return q.answered(q.wr[:], run, pace, bad, err)
}

func (q *sendQueue) copyInline(data []byte) {
	if q.wr[0].NumSGE, q.sge = 0, (verbs.SGE{}); len(data) > 0 {
		q.wr[0].NumSGE, q.sge = 1, verbs.NewSGE(q.inline[:copy(q.inline, data)], 0)
		q.wr[0].SendFlags |= verbs.IBV_SEND_INLINE
	}
}

// postChain is post for several requests.
func (q *sendQueue) postChain(sends []Send, sink *queue.Sink, pace *queue.Pace) (int, error) {
	entries, token := q.Vacant(len(sends))
	if len(entries) == 0 || !q.state.TakesSends() || q.Run+len(sends) >= q.Depth {
		return q.postAny(sends, sink, pace)
	}
	if len(sends) != len(q.list.WRs) {
		q.list.resize(len(sends), q.SGEs())
	}
	wrs, run := q.list.WRs, q.Run
	var given, flags queue.Flags
	if sink != nil {
		given = queue.ForSink
	}
	for i := 0; i < len(sends); {
		n, some := q.translateCommon(sends[i:], &wrs[i], entries[i:], token+uint64(i), given)
		if n == 0 {
			return q.postAny(sends, sink, pace)
		}
		i, flags = i+n, flags|some
	}
	for i := 0; flags&queue.HasUses != 0 && i < len(sends); i++ {
		if b := &sends[i].Buffer; b.isPools() {
			q.Lend(i, b.use())
		}
	}
	bad, err := q.PostVacant(wrs, entries, sink, pace)
	if bad == nil && err == nil {
		return len(sends), nil
	}
	return q.answered(wrs, run, pace, bad, err)
}

func (q *sendQueue) answered(wrs []verbs.SendWR, run int, pace *queue.Pace, bad *verbs.SendWR, err error) (int, error) {
	n, err := q.Answered(wrs, run, pace, bad, err)
	return n, q.explain(wrs, n, err)
}

// postAny is the general post.
func (q *sendQueue) postAny(sends []Send, sink *queue.Sink, pace *queue.Pace) (int, error) {
	if q.pd == nil {
		return 0, notMade("QP")
	}
	if len(sends) == 0 || q.Refusal() != nil {
		return 0, q.Refusal()
	}
	if err := q.list.build(q, sends); err != nil {
		return 0, err
	}
	return q.postList(&q.list, sink, pace)
}

func (q *sendQueue) postList(l *sendList, sink *queue.Sink, pace *queue.Pace) (int, error) {
	n, err := q.Post(&l.SendList, sink, pace)
	if err != nil {
		err = q.explain(l.WRs, n, err)
	}
	return n, err
}

// signalRun posts an empty write in one of a window's places, if the last request was not signalled.
func (q *sendQueue) signalRun(window *queue.Sink) (int, error) {
	if !q.EndsUnsignaled() {
		return 0, nil
	}
	if err := q.buildInternal(Send{Op: OpWrite}); err != nil {
		return 0, err
	}
	return q.postList(&q.list, window, nil)
}

// buildInternal makes the list one request that nobody hears of.
func (q *sendQueue) buildInternal(s Send) error {
	err := q.list.build(q, []Send{s})
	q.list.Entries[0].Flags |= queue.Internal
	q.list.Flags |= queue.Internal
	return err
}

// explain adds to the error, which may be nil, of a post that got n requests accepted.
func (q *sendQueue) explain(wrs []verbs.SendWR, n int, err error) error {
	d := q.pd.node.device
	if err = d.postError(err); err != ErrQueueFull && err != errNotConnected && err != q.Refusal() && n < len(wrs) {
		return d.explain(err, featuresOf(wrs[n].Opcode)...)
	}
	return err
}

// postError names the cause of a bare errno.
func (d *Device) postError(err error) error {
	if !errors.Is(err, ErrDeviceFailed) && d.isGone(err) {
		return d.failed(err)
	}
	return errs.Explain(err)
}
