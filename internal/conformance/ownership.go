package conformance

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// longTransfer fills memory of the Go heap over and over. It stays within the
// usual 8 MiB of locked memory.
type longTransfer struct {
	*rig.Rig
	qp, peer *ibverbs.QP
	// ends has the requests of qp. Once they have all ended, the memory is the program's again.
	ends         []*ibverbs.Request
	source, sink *ibverbs.MR
	overrun      func()
}

func (l *longTransfer) await(request *ibverbs.Request, err error) {
	require.NoError(l.T, err)
	l.ends = append(l.ends, request)
}

// fills has the ways in which a device writes memory.
var fills = map[string]func(l *longTransfer, times int){
	"read": func(l *longTransfer, times int) {
		for range times {
			l.await(l.qp.StartSend(ibverbs.Send{Op: ibverbs.OpRead, Buffer: l.sink.Buffer(), Remote: l.source.Remote()}))
		}
	},
	"receive": func(l *longTransfer, times int) {
		for range times {
			l.await(l.qp.StartRecv(ibverbs.Recv{Buffer: l.sink.Buffer()}))
		}
		l.Send(l.peer, slices.Repeat([]ibverbs.Send{{Buffer: l.source.Buffer()}}, times)...)
	},
	"peer's write": func(l *longTransfer, times int) {
		l.Send(l.peer, slices.Repeat([]ibverbs.Send{{Op: ibverbs.OpWrite, Buffer: l.source.Buffer(), Remote: l.sink.Remote()}}, times)...)
	},
}

// endings each give the memory back by returning.
var endings = map[string]func(*longTransfer){
	"Drain":        func(l *longTransfer) { require.NoError(l.T, failure(l.qp.Drain(l.Context()))) },
	"reset":        func(l *longTransfer) { l.LeaveOut(l.qp.Reset()) },
	"QP.Close":     func(l *longTransfer) { l.Close(l.qp) },
	"MR.Close":     func(l *longTransfer) { l.Close(l.sink) },
	"Device.Close": func(l *longTransfer) { l.Close(l.Device) },
	"Abort": func(l *longTransfer) {
		l.await(l.qp.StartRecv(ibverbs.Recv{}))
		require.NoError(l.T, l.qp.Abort())
		require.ErrorIs(l.T, l.awaitEnds(), ibverbs.ErrFlushed)
	},
	"overrun": func(l *longTransfer) {
		l.await(l.qp.StartRecv(ibverbs.Recv{}))
		l.overrun()
		require.ErrorIs(l.T, l.awaitEnds(), ibverbs.ErrOverrun)
	},
}

func (l *longTransfer) awaitEnds() (err error) {
	for _, request := range l.ends {
		err = errors.Join(err, failure(request.Wait(l.Context())))
	}
	return err
}

// On Soft-iWARP neither a reset nor a deregistration stops a transfer by itself.
func (s *Suite) TestNoByteChangesAfterALongTransferIsEnded() {
	const size = 2 << 20
	for _, fill := range slices.Sorted(maps.Keys(fills)) {
		for _, ending := range slices.Sorted(maps.Keys(endings)) {
			if fill == "peer's write" && ending == "Abort" {
				continue // it waits for nothing, and no request of the QP's has the memory
			}
			s.run(fill+", "+ending, func(t *testing.T, r *rig.Rig) {
				l, cq := &longTransfer{Rig: r}, r.CQ(ibverbs.CQConfig{Size: 32})
				l.qp, l.peer = r.Pair(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq}, ibverbs.QPConfig{})
				if ending == "overrun" {
					l.overrun = overrunLater(r, cq)
				}
				memory := make([]byte, size)
				var err error
				l.source, err = r.PD.Register(bytes.Repeat([]byte{1}, size), ibverbs.RemoteRead)
				require.NoError(t, err)
				l.sink, err = r.PD.Register(memory, ibverbs.RemoteWrite)
				require.NoError(t, err)

				fills[fill](l, r.Laps(20))
				r.Soon("the first bytes", func() bool { return memory[0] != 0 })
				endings[ending](l)
				clear(memory)
				if ending != "MR.Close" { // which leaves them to the device
					_ = l.awaitEnds()
				}
				time.Sleep(time.Duration(r.Laps(50)) * time.Millisecond)
				assert.Zero(t, bytes.Count(memory, []byte{1}), "bytes were written afterwards")
			})
		}
	}
}

func (s *Suite) TestPoolKeepsTheBufferOfACancelledTransfer() {
	t, r := s.start()
	r.Need(ibverbs.FeatureRNRRetry)
	qp, peer := r.RC()
	pool, err := r.PD.CreatePool(1, 5, 0)
	require.NoError(t, err)
	buffer, err := pool.Get(r.Context())
	require.NoError(t, err)
	copy(buffer.Bytes(), "first")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	transfer := rig.Go(t, func() error { return qp.Transfer(ctx, ibverbs.Send{Buffer: buffer}) })
	transfer.Parked() // the peer has no receive
	cancel()
	require.ErrorIs(t, transfer.Wait(), context.Canceled)
	require.NoError(t, pool.Put(buffer))
	_, lent := pool.TryGet()
	require.False(t, lent, "the device still reads the buffer")

	inbox := r.Text(".....")
	r.Recv(peer, ibverbs.Recv{Buffer: inbox})
	require.NoError(t, failure(pool.Get(r.Context())))
	r.Succeed(peer.RecvCQ(), 1)
	assert.Equal(t, "first", string(inbox.Bytes()))
}

func (s *Suite) TestHeldMessageOutlivesItsRing() {
	each(s, map[string]func(*rig.Rig, *ibverbs.QP, *ibverbs.RecvRing){
		"ring":   func(r *rig.Rig, _ *ibverbs.QP, ring *ibverbs.RecvRing) { r.Close(ring) },
		"QP":     func(r *rig.Rig, qp *ibverbs.QP, _ *ibverbs.RecvRing) { r.Close(qp) },
		"device": func(r *rig.Rig, _ *ibverbs.QP, _ *ibverbs.RecvRing) { r.Close(r.Device) },
	}, func(t *testing.T, r *rig.Rig, end func(*rig.Rig, *ibverbs.QP, *ibverbs.RecvRing)) {
		qp, peer := r.RC()
		ring, err := qp.CreateRecvRing(2, 8)
		require.NoError(t, err)
		r.Do(peer, ibverbs.Send{Buffer: r.Text("held")})
		message := next(r, ring)
		end(r, qp, ring)
		runtime.GC()
		assert.Equal(t, "held", string(message.Data))
	})
}

func (s *Suite) TestAllocatedMemoryLastsAsLongAsAnyRegionOverIt() {
	t, r := s.start()
	qp, _ := r.RC()
	other := r.Beside(t)
	memory := other.Text("kept").Bytes()
	second, err := r.PD.Register(memory, ibverbs.RemoteRead)
	require.NoError(t, err)
	r.Close(other.PD)

	into := r.Text("....")
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpRead, Buffer: into, Remote: second.Remote()})
	assert.Equal(t, "kept", string(into.Bytes()))
}

func (s *Suite) TestSliceOfAClosedRegionShowsNoOthersData() {
	t, r := s.start()
	var stale [][]byte
	for range r.Laps(100) {
		mr := r.Alloc(1, 0)
		mr.Bytes()[0] = 1
		require.False(t, slices.ContainsFunc(stale, func(b []byte) bool { return b[0] != 0 }))
		stale = append(stale, mr.Bytes())
		require.NoError(t, mr.Close())
	}
}
