package conformance

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// dcTarget is a DCT, its SRQ, and an initiator's handle for it.
type dcTarget struct {
	*ibverbs.QP
	srq *ibverbs.SRQ
	to  *ibverbs.AH
}

func newDCI(r *rig.Rig, config ibverbs.QPConfig) *ibverbs.QP {
	r.T.Helper()
	config.Type = ibverbs.QPTypeDCI
	return r.QP(config)
}

var impatientDCI = ibverbs.QPConfig{DC: brisk}

func newDCT(r *rig.Rig, from *ibverbs.QP) dcTarget {
	r.T.Helper()
	srq := r.SRQ(ibverbs.SRQConfig{Depth: 64})
	qp, err := r.PD.CreateQP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCT, RecvCQ: r.CQ(ibverbs.CQConfig{}), SRQ: srq})
	require.NoError(r.T, err)
	return dcTarget{qp, srq, addressOf(r, from, qp.Endpoint())}
}

func addressOf(r *rig.Rig, from *ibverbs.QP, target ibverbs.Endpoint) *ibverbs.AH {
	r.T.Helper()
	data, err := target.MarshalBinary()
	require.NoError(r.T, err)
	var received ibverbs.Endpoint
	require.NoError(r.T, received.UnmarshalBinary(data))
	return r.DatagramEnd(from, received).To
}

func (s *Suite) TestDCCarriesEveryOperationToEachTarget() {
	t, r := s.start()
	dci := newDCI(r, ibverbs.QPConfig{SendSGEs: 2})
	for i, target := range []dcTarget{newDCT(r, dci), newDCT(r, dci)} {
		text, inbox := fmt.Sprint("to ", i), r.Alloc(8, ibverbs.LocalWrite)
		r.Recv(target.srq, ibverbs.Recv{ID: 1, Buffer: inbox.Slice(0, 4)}, ibverbs.Recv{ID: 2, Buffer: inbox.Slice(4, 8)}, ibverbs.Recv{ID: 3})
		memory, sink := r.Text("........"), r.Text("????????")
		r.Send(dci,
			ibverbs.Send{ID: 1, To: target.to, Inline: []byte(text)},
			ibverbs.Send{ID: 2, To: target.to, Op: ibverbs.OpSendImm, Imm: 7, Buffer: r.Text("tw"), More: []ibverbs.Buffer{r.Text("o!")}},
			ibverbs.Send{To: target.to, Op: ibverbs.OpWrite, Flags: ibverbs.Unsignaled, Buffer: r.Text("write..."), Remote: memory.Remote()},
			ibverbs.Send{ID: 3, To: target.to, Op: ibverbs.OpWriteImm, Imm: 8, Buffer: r.Text("imm"), Remote: memory.Slice(5, 8).Remote()},
			ibverbs.Send{ID: 4, To: target.to, Op: ibverbs.OpRead, Flags: ibverbs.Fence, Buffer: sink, Remote: memory.Remote()},
		)
		assert.Equal(t, rig.Count(4), rig.IDs(r.Succeed(dci.SendCQ(), 4)))
		got := r.Succeed(target.RecvCQ(), 3)
		assert.Equal(t, rig.Count(3), rig.IDs(got))
		assert.Equal(t, []uint32{7, 8, target.QPN()}, []uint32{imm(t, got[1]), imm(t, got[2]), got[0].QPN()})
		assert.Equal(t, text+"two!writeimm", string(inbox.Bytes())+string(sink.Bytes()))

		counter := r.Alloc(8, rig.Everything)
		r.Do(dci, ibverbs.Send{To: target.to, Op: ibverbs.OpFetchAdd, Add: 5, Buffer: sink, Remote: counter.Remote()})
		r.Do(dci, ibverbs.Send{To: target.to, Op: ibverbs.OpCompareSwap, Compare: 5, Swap: 9, Buffer: sink, Remote: counter.Remote()})
		assert.Equal(t, []uint64{5, 9}, []uint64{binary.NativeEndian.Uint64(sink.Bytes()), binary.NativeEndian.Uint64(counter.Bytes())})
	}
}

func (s *Suite) TestDCFailureFlushesTheInitiatorAndSparesTheTarget() {
	type spoil func(r *rig.Rig, dci *ibverbs.QP, target dcTarget, send *ibverbs.Send)
	each(s, map[string]spoil{
		"remote key": func(_ *rig.Rig, _ *ibverbs.QP, _ dcTarget, send *ibverbs.Send) { send.Remote.Key++ },
		"DC key": func(r *rig.Rig, dci *ibverbs.QP, target dcTarget, send *ibverbs.Send) {
			endpoint := target.Endpoint()
			endpoint.DCKey++
			send.To = addressOf(r, dci, endpoint)
		},
		"closed target": func(r *rig.Rig, dci *ibverbs.QP, _ dcTarget, send *ibverbs.Send) {
			other := newDCT(r, dci)
			r.Close(other)
			send.To = other.to
		},
	}, func(t *testing.T, r *rig.Rig, spoil spoil) {
		dci := newDCI(r, impatientDCI)
		target, memory := newDCT(r, dci), r.Text("...")
		write := func(id uint64) ibverbs.Send {
			return ibverbs.Send{ID: id, To: target.to, Op: ibverbs.OpWrite, Buffer: r.Text(fmt.Sprint(id)), Remote: memory.Slice(int(id-1), int(id)).Remote()}
		}
		bad := write(2)
		spoil(r, dci, target, &bad)
		r.Send(dci, write(1), bad, write(3))
		got := r.Collect(dci.SendCQ(), 3)
		require.Equal(t, rig.Count(3), rig.IDs(got))
		assert.NoError(t, got[0].Err())
		assert.NotErrorIs(t, got[1].Err(), ibverbs.ErrFlushed)
		assert.ErrorIs(t, got[2].Err(), ibverbs.ErrFlushed)
		assert.Equal(t, "1..", string(memory.Bytes()))
		r.Await(dci.Done())
		require.Error(t, got[1].Err())
		assert.EqualError(t, dci.Err(), got[1].Err().Error())
		assert.NoError(t, target.Err())

		require.NoError(t, dci.Reset())
		r.Do(dci, write(3))
		assert.Equal(t, "1.3", string(memory.Bytes()))
	})
}

func (s *Suite) TestDCDrainCollectsEveryRequestOfAnInitiator() {
	each(s, map[string]bool{"recorded": false, "raw": true}, func(t *testing.T, r *rig.Rig, raw bool) {
		dci := newDCI(r, ibverbs.QPConfig{SendDepth: 8})
		if raw {
			r.Need(rig.RawHandles)
			require.NotNil(t, dci.Raw())
		}
		target, sends := newDCT(r, dci), rig.Sends(rig.Count(int(dci.Cap().MaxSendWR)+1)...) // the target has no receive for them
		for i := range sends {
			sends[i].To = target.to
		}
		r.Send(dci, sends[:len(sends)-1]...)
		_, err := dci.PostSend(sends[len(sends)-1])
		require.ErrorIs(t, err, ibverbs.ErrQueueFull)
		got, err := dci.Drain(r.Context())
		require.NoError(t, err)
		assert.Equal(t, rig.Count(len(sends)-1), rig.IDs(got))
		for _, c := range got {
			assert.ErrorIs(t, c.Err(), ibverbs.ErrFlushed)
		}
	})
}

func (s *Suite) TestDCTransfersWaitForRoomBehindAbandonedRequests() {
	t, r := s.start()
	dci := newDCI(r, ibverbs.QPConfig{SendDepth: 4})
	target, depth := newDCT(r, dci), int(dci.Cap().MaxSendWR)
	for range depth {
		require.NoError(t, failure(dci.StartSend(ibverbs.Send{To: target.to}))) // the target has no receive yet
	}
	last := rig.Go(t, func() error { return dci.Transfer(t.Context(), ibverbs.Send{To: target.to}) })
	last.Parked()
	for range depth + 1 {
		r.Recv(target.srq, ibverbs.Recv{})
		r.Succeed(target.RecvCQ(), 1)
	}
	assert.NoError(t, last.Wait())
}

func (s *Suite) TestDCTargetThatHasEndedLeavesMemoryAlone() {
	each(s, map[string]func(*rig.Rig, dcTarget) error{
		"Abort": func(_ *rig.Rig, target dcTarget) error { return target.Abort() },
		"Close": func(_ *rig.Rig, target dcTarget) error { return target.Close() },
	}, func(t *testing.T, r *rig.Rig, end func(*rig.Rig, dcTarget) error) {
		dci := newDCI(r, impatientDCI)
		target, inbox := newDCT(r, dci), r.Text("..")
		r.Recv(target.srq, ibverbs.Recv{ID: 1, Buffer: inbox.Slice(0, 1)}, ibverbs.Recv{ID: 2, Buffer: inbox.Slice(1, 2)})
		r.Do(dci, ibverbs.Send{To: target.to, Buffer: r.Text("a")})
		require.NoError(t, end(r, target))
		r.Await(target.Done())
		assert.Equal(t, []uint64{1}, rig.IDs(r.Succeed(target.RecvCQ(), 1)), "what had arrived")
		assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, r.Try(dci, ibverbs.Send{To: target.to, Buffer: r.Text("b")}).Status())
		assert.Equal(t, "a.", string(inbox.Bytes()))
		r.Empty(target.RecvCQ())
	})
}

func (s *Suite) TestDCTargetIsDrainedAndStartsAgain() {
	t, r := s.start()
	dci := newDCI(r, ibverbs.QPConfig{})
	target := newDCT(r, dci)
	r.Recv(target.srq, rig.Recvs(1, 2)...)
	r.Do(dci, ibverbs.Send{To: target.to})
	got, err := target.Drain(r.Context())
	require.NoError(t, err)
	assert.Equal(t, []uint64{1}, rig.IDs(got))

	key := target.Endpoint().DCKey
	for id := range uint64(2) { // after a failure, and while it works
		require.NoError(t, target.Reset())
		assert.Equal(t, key, target.Endpoint().DCKey)
		r.Recv(target.srq, ibverbs.Recv{ID: id + 3})
		r.Do(dci, ibverbs.Send{To: addressOf(r, dci, target.Endpoint())})
		c := r.Succeed(target.RecvCQ(), 1)[0]
		assert.Equal(t, id+2, c.ID())
		assert.Same(t, target.QP, c.QP())
	}
}

func (s *Suite) TestDCRingServesManyWindowsAndOutlivesABadMessage() {
	t, r := s.start()
	const senders = 3
	first, messages := newDCI(r, ibverbs.QPConfig{}), r.Laps(500)
	target := newDCT(r, first)
	ring, err := target.srq.CreateRecvRing(target.RecvCQ(), 8, 8)
	require.NoError(t, err)
	ctx := r.Context()
	require.Error(t, r.Try(first, ibverbs.Send{To: target.to, Buffer: r.Text("nine long")}).Err())
	_, err = ring.Next(ctx)
	require.Error(t, err)
	require.NoError(t, target.Err())

	var all sync.WaitGroup
	defer all.Wait()
	for sender := range senders {
		window, err := newDCI(r, ibverbs.QPConfig{}).CreateSendWindow(ibverbs.SendWindowConfig{Size: 5})
		require.NoError(t, err)
		all.Go(func() {
			for i := range messages {
				_, err := window.Post(ctx, ibverbs.Send{To: target.to, Inline: binary.BigEndian.AppendUint32([]byte{byte(sender)}, uint32(i))})
				assert.NoError(t, err)
			}
			assert.NoError(t, window.Sync(ctx))
			assert.EqualValues(t, messages, window.Completed())
		})
	}
	var next [senders]uint32
	for range senders * messages {
		m, err := ring.Next(ctx)
		require.NoError(t, err)
		require.Equal(t, next[m.Data[0]], binary.BigEndian.Uint32(m.Payload()[1:]))
		next[m.Data[0]]++
		require.NoError(t, m.Release())
	}

	r.Do(newDCI(r, ibverbs.QPConfig{}), ibverbs.Send{To: target.to, Buffer: r.Text("last")})
	r.Close(target)
	m, err := ring.Next(ctx)
	require.NoError(t, err)
	assert.Equal(t, "last", string(m.Payload()), "a message outlives its target")
}

func (s *Suite) TestDCBatchScattersToSeveralTargets() {
	t, r := s.start()
	const blocks, size = 200, 64
	dci := newDCI(r, ibverbs.QPConfig{SendDepth: 8})
	targets := []dcTarget{newDCT(r, dci), newDCT(r, dci), newDCT(r, dci)}
	from, to := r.Alloc(blocks*size, 0), r.Alloc(blocks*size, ibverbs.RemoteWrite)
	sends := make([]ibverbs.Send, blocks)
	for i := range sends {
		source := from.Slice(i*size, (i+1)*size)
		copy(source.Bytes(), bytes.Repeat([]byte{byte(i + 1)}, size))
		sends[i] = ibverbs.Send{To: targets[i%len(targets)].to, Op: ibverbs.OpWrite, Buffer: source, Remote: to.Slice(i*size, (i+1)*size).Remote()}
	}
	request, err := dci.StartBatch(r.Context(), sends...)
	require.NoError(t, err)
	require.NoError(t, failure(request.Wait(r.Context())))
	assert.Equal(t, from.Bytes(), to.Bytes())
	r.Empty(dci.SendCQ())
}

func (s *Suite) TestDCRefusesWhatAnEndCannotDo() {
	t, r := s.start()
	dci := newDCI(r, ibverbs.QPConfig{})
	target, cq := newDCT(r, dci), dci.SendCQ()
	create := func(config ibverbs.QPConfig) error {
		config.SendCQ = cq
		return failure(r.PD.CreateQP(config))
	}
	for _, c := range []struct {
		want string
		err  error
	}{
		{"no receive queue", failure(dci.PostRecv(ibverbs.Recv{}))},
		{"no send queue", failure(target.PostSend(ibverbs.Send{To: target.to}))},
		{"no send queue", target.Transfer(r.Context(), ibverbs.Send{To: target.to})},
		{"no send queue", failure(target.CreateSendWindow(ibverbs.SendWindowConfig{}))},
		{"needs an address", failure(dci.PostSend(ibverbs.Send{}))},
		{"DCI has no", failure(dci.PostSend(ibverbs.Send{To: target.to, Op: ibverbs.OpSendInvalidate}))},
		{"no connection", dci.Connect(target.Endpoint(), ibverbs.ConnectConfig{})},
		{"no connection", target.Connect(dci.Endpoint(), ibverbs.ConnectConfig{})},
		{"take an address", failure(target.CreateAH(dci.Endpoint(), ibverbs.Route{}))},
		{"needs an SRQ", create(ibverbs.QPConfig{Type: ibverbs.QPTypeDCT})},
		{"takes no SRQ", create(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI, SRQ: target.srq})},
		{"DCKey is for a DCT", create(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI, DCKey: 1})},
		{"DC is for", create(impatientDCI)},
		{"Retries is 8", create(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI, DC: ibverbs.ConnectConfig{Retries: 8}})},
	} {
		assert.ErrorIs(t, c.err, ibverbs.ErrInvalid, c.want)
		assert.ErrorContains(t, c.err, c.want)
	}
	assert.Nil(t, target.Raw())
	assert.NotEqual(t, target.Endpoint().DCKey, newDCT(r, dci).Endpoint().DCKey)
	chosen := r.QP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCT, SRQ: target.srq, DCKey: 0xffeeddcc})
	assert.EqualValues(t, 0xffeeddcc, chosen.Endpoint().DCKey)
}
