package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// pollBatch is how many completions are taken at once, as in perftest.
const pollBatch = 16

// queues is what carries a test's messages.
type queues struct {
	port           ibverbs.Port
	pd             *ibverbs.PD
	sendCQ, recvCQ *ibverbs.CQ
	lanes          []lane
	// Short messages go to each cache line of a page in turn.
	page, cacheLine int
	// credits means that a receiver writes its count to the sender, as a send
	// that finds no receive would end an iWARP connection.
	credits     bool
	completions [pollBatch]ibverbs.Completion
}

// lane is a QP with its memory. All its requests share the same bytes, which nobody checks.
type lane struct {
	qp *ibverbs.QP
	// source is what this end sends, writes or reads into. The peer's messages and reads go to target.
	source, target ibverbs.Buffer
	remote         ibverbs.Remote // the peer's target
}

// allocate makes the memory and the CQs, and returns what the QPs need.
func (q *queues) allocate(o *options) (config ibverbs.QPConfig, err error) {
	device := q.pd.Device()
	q.credits = device.Transport() == verbs.IBV_TRANSPORT_IWARP && o.op == ibverbs.OpSend && !o.latency
	access := ibverbs.LocalWrite
	switch {
	case o.op == ibverbs.OpRead:
		access |= ibverbs.RemoteRead
	case o.op == ibverbs.OpWrite || q.credits:
		access |= ibverbs.RemoteWrite
	}
	if !o.latency && !q.credits { // otherwise the memory is polled
		access |= ibverbs.RelaxedOrdering
	}
	span := max(o.largest(), q.page)
	mr, err := q.pd.Alloc(2*span*o.qps, access)
	if err != nil {
		return config, err
	}
	q.lanes = make([]lane, o.qps)
	for i := range q.lanes {
		q.lanes[i].source, q.lanes[i].target = mr.Slice(i*span, (i+1)*span), mr.Slice((o.qps+i)*span, (o.qps+i+1)*span)
	}
	// The last place of a send queue takes only a signalled request.
	config = ibverbs.QPConfig{SendDepth: o.txDepth + 1, RecvDepth: 1, MaxInline: o.inline}
	if o.op == ibverbs.OpSend {
		config.RecvDepth = o.rxDepth
	}
	cq := ibverbs.CQConfig{Mode: ibverbs.BusyPoll}
	if o.events {
		cq.Mode = ibverbs.EventDriven
	}
	if q.sendCQ, err = device.CreateCQ(cq); err == nil {
		q.recvCQ, err = device.CreateCQ(cq)
	}
	config.SendCQ, config.RecvCQ = q.sendCQ, q.recvCQ
	return config, err
}

func (l *lane) keys() keys {
	k := keys{target: l.target.Remote()}
	if l.qp != nil {
		k.Endpoint = l.qp.Endpoint()
	}
	return k
}

// request returns a signalled request for size bytes at an offset in the lane's memory.
func (l *lane) request(o *options, offset, size int) ibverbs.Send {
	send := ibverbs.Send{Op: o.op}
	if data := l.source.Slice(offset, offset+size); size <= o.inline {
		send.Inline = data.Bytes()
	} else {
		send.Buffer = data
	}
	if o.op != ibverbs.OpSend {
		send.Remote = l.remote.Slice(offset, offset+size)
	}
	return send
}

func (l *lane) postRecvs(id, count int) error {
	for range count {
		if _, err := l.qp.PostRecv(ibverbs.Recv{ID: uint64(id), Buffer: l.target}); err != nil {
			return err
		}
	}
	return nil
}

// receive waits for up to most messages of a size, and posts their receives again.
func (q *queues) receive(ctx context.Context, most, size int) ([]ibverbs.Completion, error) {
	n, err := q.recvCQ.Wait(ctx, q.completions[:min(most, pollBatch)])
	for _, c := range q.completions[:n] {
		if err := c.Err(); err != nil {
			return nil, err
		}
		if c.Len() != size {
			return nil, fmt.Errorf("the peer sent %d bytes: %w", c.Len(), errOtherFlags)
		}
		if err := q.lanes[c.ID()].postRecvs(int(c.ID()), 1); err != nil {
			return nil, err
		}
	}
	return q.completions[:n], err
}

// complete waits for the completion of one request.
func (q *queues) complete(ctx context.Context) error {
	var one [1]ibverbs.Completion
	if _, err := q.sendCQ.Wait(ctx, one[:]); err != nil {
		return err
	}
	return one[0].Err()
}

// The device writes what the next two read, so they are kept from the optimiser and the race detector.

//go:noinline
//go:norace
func peek(b *byte) byte { return *b }

// credit is how many messages the peer has received, modulo 2³².
//
//go:noinline
//go:norace
func (l *lane) credit() uint32 { return binary.NativeEndian.Uint32(l.target.Bytes()) }

func (q *queues) forgetCredits() {
	for i := 0; i < len(q.lanes) && q.credits; i++ {
		clear(q.lanes[i].target.Bytes()[:4])
	}
}

// awaitByte spins until the peer has written a value.
func awaitByte(ctx context.Context, b *byte, want byte) error {
	for spins := uint(1); peek(b) != want; spins++ {
		if spins%(1<<14) == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			runtime.Gosched()
		}
	}
	return nil
}
