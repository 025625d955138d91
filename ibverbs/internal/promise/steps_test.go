package promise

import (
	"context"
	"errors"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

const (
	steps       = 50
	longestList = 10
)

// act takes an end's random steps.
func (e *end) act() {
	type step struct {
		weight int
		take   func()
	}
	choices := []step{
		{1, func() { _ = e.qp.Abort() }},
		{1, func() { _ = e.side.device.FailQP(e.qp.QPN()) }},
		{1, e.drain},
		{1, func() { _ = e.drainWithin(time.Millisecond) }},
		{1, e.close},
		{2, e.renew},
		{2, e.closeRegion},
	}
	// An end may be prone to one disruption, since rare faults show where that is frequent.
	choices[e.random.IntN(len(choices))].weight += pick(e.random, 0, 10)
	choices = append(choices, step{50, func() { time.Sleep(upTo(e.random, 5*time.Millisecond)) }})
	waits := 1
	if e.side.lazy {
		waits = 0
	}
	// An end that is alone awaits what others leave to the takers.
	sends, recvs := step{55, e.postSends}, step{60, e.postRecvs}
	if e.alone {
		sends, recvs = step{40, pick(e.random, e.startSend, e.transfer)}, step{20, e.startRecv}
	}
	if e.config.Type != ibverbs.QPTypeDCT {
		choices = append(choices, sends, step{12 * waits, e.startSend}, step{10 * waits, e.transfer},
			step{4 * waits, e.transferFromPool}, step{4 * waits, e.useWindow}, step{6 * waits, e.startBatch})
	}
	if e.config.Type != ibverbs.QPTypeDCI && !e.ringed {
		choices = append(choices, recvs, step{12 * waits, e.startRecv})
	}
	var deck []func()
	for _, choice := range choices {
		for range choice.weight {
			deck = append(deck, choice.take)
		}
	}
	for range steps {
		if e.follow(); e.isDone() && e.random.IntN(6) == 0 {
			e.renew()
		}
		pick(e.random, deck...)()
	}
}

// numbering is how an end chooses IDs.
type numbering struct {
	style        idStyle
	sends, recvs uint64
}

type idStyle int

const (
	unique idStyle = iota
	// indices counts each queue's requests from 0, and wraps.
	indices
	zeros
)

func (e *end) nextID(counter *uint64) uint64 {
	switch *counter++; e.style {
	case indices:
		return (*counter - 1) % 16
	case zeros:
		return 0
	}
	return ibverbs.MaxID - e.ids.Add(1)
}

func (e *end) can(op ibverbs.Op) bool {
	switch d, kind := e.side.pd.Device(), e.config.Type; op {
	case ibverbs.OpWrite:
		return kind != verbs.IBV_QPT_UD && d.Supports(ibverbs.FeatureWrite) == nil
	case ibverbs.OpRead:
		return e.life.reliable && d.Supports(ibverbs.FeatureRead) == nil
	}
	return true
}

func (e *end) newSend(claimed bool) (ibverbs.Send, *request) {
	r := &request{id: e.nextID(&e.sends), side: e.side, life: e.life, peer: e.peer, claimed: claimed, unsignaled: !claimed && e.random.IntN(2) == 0}
	if op := pick(e.random, ibverbs.OpSend, ibverbs.OpSend, ibverbs.OpWrite, ibverbs.OpRead); e.can(op) {
		r.op = op
	}
	s, size := ibverbs.Send{ID: r.id, Op: r.op, To: e.to}, stampSize+e.random.IntN(8)
	switch r.op {
	case ibverbs.OpRead:
		s.Remote, size = e.peer.inbox.Slice(0, slotSize).Remote(), len(readable)
	case ibverbs.OpWrite:
		s.Remote = e.target(r)
	}
	if s.Buffer = e.place(r, size); e.random.IntN(100) == 0 {
		s.Remote.Key++
	}
	if r.unsignaled {
		s.Flags = ibverbs.Unsignaled
	}
	e.open(r)
	return s, r
}

func (e *end) newSends(n int, claimed bool) (sends []ibverbs.Send, requests []*request) {
	for range n {
		s, r := e.newSend(claimed)
		sends, requests = append(sends, s), append(requests, r)
	}
	return sends, requests
}

func (e *end) newRecv(claimed bool) (ibverbs.Recv, *request) {
	r, size, odds := &request{id: e.nextID(&e.recvs), side: e.side, life: e.life, recv: true, claimed: claimed}, slotSize, 100
	if e.config.SRQ != nil {
		r.life, odds = nil, 15 // it may stay posted for good
	}
	if e.random.IntN(odds) == 0 {
		size = 1
	}
	recv := ibverbs.Recv{ID: r.id, Buffer: e.place(r, size)}
	e.open(r)
	return recv, r
}

func (e *end) postSends() {
	sends, requests := e.newSends(1+e.random.IntN(3), false)
	n, _ := e.qp.PostSend(sends...)
	e.refuse(requests[n:]...)
}

func (e *end) postRecvs() {
	recvs := make([]ibverbs.Recv, 1+e.random.IntN(3))
	requests, post := make([]*request, len(recvs)), e.qp.PostRecv
	for i := range recvs {
		recvs[i], requests[i] = e.newRecv(false)
	}
	if e.config.SRQ != nil {
		post = e.config.SRQ.PostRecv
	}
	n, _ := post(recvs...)
	e.refuse(requests[n:]...)
}

func (e *end) startSend() {
	send, r := e.newSend(true)
	started, _ := e.qp.StartSend(send)
	e.await(started, true, r)
}

func (e *end) startRecv() {
	recv, r := e.newRecv(true)
	started, _ := e.qp.StartRecv(recv)
	e.await(started, true, r)
}

func (e *end) startBatch() {
	sends, requests := e.newSends(2+e.random.IntN(longestList-1), true)
	var started *ibverbs.Request
	err := e.blocking(func(ctx context.Context) (err error) {
		started, err = e.qp.StartBatch(ctx, sends...)
		return err
	})
	e.await(started, err == nil, requests...)
}

var errPartial = errors.New("only some were accepted")

// await leaves a goroutine waiting for requests and giving up now and then, or abandons them until the end.
// Unless all were accepted, a success does not say of which.
func (e *end) await(started *ibverbs.Request, all bool, requests ...*request) {
	if started == nil {
		e.refuse(requests...)
		return
	}
	wait := func(ctx context.Context) error {
		c, err := started.Wait(ctx)
		if !errors.Is(err, context.DeadlineExceeded) {
			if len(requests) == 1 && err == nil && c.ID() != requests[0].id {
				e.fail("%v ended as %v", requests[0], c)
			}
			if !all && err == nil {
				err = errPartial
			}
			e.finishClaimed(err, c.Len(), requests...)
		}
		return err
	}
	within := func(patience time.Duration) error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return wait(ctx)
	}
	if e.abandoned = append(e.abandoned, wait); e.random.IntN(3) == 0 {
		_ = within(upTo(e.random, time.Millisecond))
		return
	}
	e.takers.Go(func() {
		for patience := time.Millisecond; errors.Is(within(patience), context.DeadlineExceeded); {
			patience *= 8
		}
	})
}

// blocking runs a call that waits for room, with little patience or with plenty.
func (e *end) blocking(call func(context.Context) error) error {
	patience := upTo(e.random, 2*time.Millisecond)
	// An SRD send waits for a receive for ever.
	if e.random.IntN(3) == 0 && e.config.Type != ibverbs.QPTypeSRD {
		patience = quiet
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := call(ctx)
	if errors.Is(err, ibverbs.ErrQueueFull) || patience == quiet && errors.Is(err, context.DeadlineExceeded) {
		e.fail("wedged: %v: %v", e.life, err)
	}
	return err
}

func (e *end) transfer() {
	send, r := e.newSend(true)
	err := e.blocking(func(ctx context.Context) error { return e.qp.Transfer(ctx, send) })
	if pending, ok := errors.AsType[*ibverbs.PendingError](err); ok {
		e.await(pending.Request, true, r)
	} else {
		e.finishClaimed(err, 0, r)
	}
}

// transferFromPool is the usual Get, defer Put and Transfer.
func (e *end) transferFromPool() {
	if !e.can(ibverbs.OpWrite) {
		return
	}
	buffer, ok := e.pool.TryGet()
	if !ok {
		return
	}
	r := &request{side: e.side, life: e.life, peer: e.peer, op: ibverbs.OpWrite, buffer: buffer.Bytes(), claimed: true, lent: true}
	send := ibverbs.Send{Op: r.op, Buffer: buffer, Remote: e.target(r), To: e.to}
	e.open(r)
	if e.blocking(func(ctx context.Context) error { return e.qp.Transfer(ctx, send) }) == nil {
		e.finishClaimed(nil, 0, r)
	}
	_ = e.pool.Put(buffer)
}

// useWindow sends a few requests through a window, and believes its count.
func (e *end) useWindow() {
	window, err := e.qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: 1 + e.random.IntN(4)})
	if err != nil {
		return
	}
	defer window.Close()
	sends, requests := e.newSends(1+e.random.IntN(longestList), true)
	var n int
	err = e.blocking(func(ctx context.Context) (err error) {
		if n, err = window.Post(ctx, sends...); err == nil {
			err = window.Sync(ctx)
		}
		return err
	})
	e.refuse(requests[n:]...)
	done := int(window.Completed())
	if done > n || err == nil && done != n {
		e.fail("a window of %v accepted %d and completed %d: %v", e.life, n, done, err)
	}
	e.finishClaimed(nil, 0, requests[:min(done, n)]...)
}
