//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rawtest"
)

// safeImpl is package ibverbs on one call path.
type safeImpl struct {
	name   string
	path   ibverbs.CallPath
	native bool
}

func (i safeImpl) impl() impl {
	return impl{name: i.name, extended: !i.native, job: i.job, calls: func(tb testing.TB, s shape) calls {
		q := i.queues(tb, s)
		return calls{q.postSends, q.postRecvs, q.poll}
	}}
}

type safeQueues struct {
	qp          *ibverbs.QP
	from, to    []ibverbs.Buffer
	sends       []ibverbs.Send
	recvs       []ibverbs.Recv
	completions []ibverbs.Completion
}

func (i safeImpl) queues(tb testing.TB, s shape) *safeQueues {
	device := rawtest.Own(tb, (*ibverbs.Device).Close)(ibverbs.Open(deviceName(tb), ibverbs.WithCallPath(i.path)))
	pd, err := device.AllocPD()
	require.NoError(tb, err)
	mr, err := pd.Alloc(2*largest*messageSize, ibverbs.RemoteRead|ibverbs.RemoteWrite)
	require.NoError(tb, err)
	config := ibverbs.QPConfig{SendDepth: s.depth, RecvDepth: s.depth, SendSGEs: 1, RecvSGEs: 1, Port: uint8(*port), GIDIndex: gidIndex}
	for _, cq := range []**ibverbs.CQ{&config.SendCQ, &config.RecvCQ} {
		*cq, err = device.CreateCQ(ibverbs.CQConfig{Size: s.depth, Extended: s.extended})
		require.NoError(tb, err)
		if s.extended != (*cq).Extended() || i.native && (*cq).Raw() != nil {
			require.NotEmpty(tb, *adapter, "the CQ is not of the kind to be measured")
			tb.Skip("the adapter has no such CQ")
		}
	}
	q := &safeQueues{sends: make([]ibverbs.Send, s.batch), recvs: make([]ibverbs.Recv, s.batch), completions: make([]ibverbs.Completion, s.batch)}
	q.qp, err = pd.CreateQP(config)
	require.NoError(tb, err)
	require.NoError(tb, q.qp.Connect(q.qp.Endpoint(), ibverbs.ConnectConfig{}))
	buffer := func(n int) ibverbs.Buffer { return mr.Slice(n*messageSize, (n+1)*messageSize) }
	for n := range s.batch {
		q.from, q.to = append(q.from, buffer(n)), append(q.to, buffer(largest+n))
	}
	return q
}

func (q *safeQueues) postSends(n int) (done int) {
	qp, sends, from := q.qp, q.sends, q.from[:len(q.sends)]
	for ; done < n; done += len(sends) {
		for i := range sends {
			s := &sends[i]
			s.ID, s.Op, s.Flags, s.Buffer = uint64(done+i), ibverbs.OpSend, 0, from[i]
		}
		if _, err := qp.PostSend(sends...); err != nil {
			break
		}
	}
	return done
}

func (q *safeQueues) postRecvs(n int) (done int) {
	qp, recvs, to := q.qp, q.recvs, q.to[:len(q.recvs)]
	for ; done < n; done += len(recvs) {
		for i := range recvs {
			recvs[i].ID, recvs[i].Buffer = uint64(done+i), to[i]
		}
		if _, err := qp.PostRecv(recvs...); err != nil {
			break
		}
	}
	return done
}

func (q *safeQueues) poll(n int) int {
	return pollSafely(q.qp.SendCQ(), q.completions, n) + pollSafely(q.qp.RecvCQ(), q.completions, n)
}

func pollSafely(cq *ibverbs.CQ, buf []ibverbs.Completion, n int) (sum int) {
	for got := 1; n > 0 && got > 0; n -= got {
		got, _ = cq.Poll(buf)
		for i := range buf[:got] {
			c := &buf[i]
			if c.Err() != nil {
				return -1
			}
			if sum += int(c.ID()); c.IsRecv() {
				sum += c.Len()
			}
		}
	}
	return sum
}
