//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
)

// implSafe posts a prepared chain, as every other impl posts requests that were
// built once. implUnprepared has its requests checked and translated each time.
var (
	implSafe       = impl{name: "safe", prepare: safeLoop}
	implUnprepared = impl{name: "unprepared", prepare: unpreparedLoop}
)

// safeWork is [work] for package ibverbs.
type safeWork struct {
	cq          *ibverbs.CQ
	qp          *ibverbs.QP
	completions []ibverbs.Completion
	sends       []ibverbs.Send
	recvs       []ibverbs.Recv
}

func openSafe(tb testing.TB) *ibverbs.Device {
	libraries(tb)
	return own(tb, (*ibverbs.Device).Close)(ibverbs.Open(*adapter))
}

func newSafeWork(tb testing.TB, c call, batch int) *safeWork {
	device := openSafe(tb)
	pd, err := device.AllocPD()
	require.NoError(tb, err)
	mr, err := pd.Register(buffer, ibverbs.RemoteWrite)
	require.NoError(tb, err)
	w := &safeWork{completions: make([]ibverbs.Completion, batch)}
	w.cq, err = device.CreateCQ(ibverbs.CQConfig{Size: depth, Mode: ibverbs.BusyPoll, Extended: c == pollEx})
	require.NoError(tb, err)
	require.Equal(tb, c == pollEx, w.cq.Extended())
	w.qp, err = pd.CreateQP(ibverbs.QPConfig{SendCQ: w.cq, SendDepth: 2 * depth, RecvDepth: depth, Port: uint8(*port), GIDIndex: gidIndex})
	require.NoError(tb, err)
	require.NoError(tb, w.qp.Connect(w.qp.Endpoint(), ibverbs.ConnectConfig{}))

	for i := range batch {
		from := i * messageSize
		send := ibverbs.Send{ID: uint64(i + 1), Buffer: mr.Slice(from, from+messageSize)}
		if c == write {
			send.Op, send.Remote = ibverbs.OpWrite, mr.Slice(from+depth*messageSize, mr.Len()).Remote()
		}
		w.sends, w.recvs = append(w.sends, send), append(w.recvs, ibverbs.Recv{ID: send.ID, Buffer: send.Buffer})
	}
	return w
}

func safeLoop(tb testing.TB, c call, batch int) func(n int) int {
	if c == postSendEx { // ibverbs posts with ibv_post_send
		return nil
	}
	w := newSafeWork(tb, c, batch)
	sends, err := w.qp.PrepareSend(w.sends...)
	require.NoError(tb, err)
	recvs, err := w.qp.PrepareRecv(w.recvs...)
	require.NoError(tb, err)
	return map[call]func(int) int{
		poll: w.poll, pollEx: w.poll,
		postSend: func(n int) (done int) {
			for range n {
				accepted, err := sends.Post()
				if err != nil {
					break
				}
				done += accepted
			}
			return done
		},
		postRecv: func(n int) (done int) {
			for range n {
				accepted, err := recvs.Post()
				if err != nil {
					break
				}
				done += accepted
			}
			return done
		},
		write: func(n int) (done int) {
			for range n {
				if _, err := sends.Post(); err != nil || !w.await() {
					break
				}
				done += batch
			}
			return done
		},
	}[c]
}

func unpreparedLoop(tb testing.TB, c call, batch int) func(n int) int {
	if c != postSend && c != postRecv && c != write {
		return nil
	}
	w := newSafeWork(tb, c, batch)
	return map[call]func(int) int{postSend: w.postSend, postRecv: w.postRecv, write: w.write}[c]
}

func (w *safeWork) poll(n int) (done int) {
	cq, buf := w.cq, w.completions
	for range n {
		got, err := cq.Poll(buf)
		if err != nil {
			break
		}
		done += got
	}
	return done
}

func (w *safeWork) postSend(n int) (done int) {
	qp, sends := w.qp, w.sends
	for range n {
		accepted, err := qp.PostSend(sends...)
		if err != nil {
			break
		}
		done += accepted
	}
	return done
}

func (w *safeWork) postRecv(n int) (done int) {
	qp, recvs := w.qp, w.recvs
	for range n {
		accepted, err := qp.PostRecv(recvs...)
		if err != nil {
			break
		}
		done += accepted
	}
	return done
}

func (w *safeWork) write(n int) (done int) {
	for range n {
		if _, err := w.qp.PostSend(w.sends...); err != nil || !w.await() {
			break
		}
		done += len(w.sends)
	}
	return done
}

// await waits for one batch, and reports whether it succeeded.
func (w *safeWork) await() bool {
	buf := w.completions
	for i := 0; i < len(buf); {
		got, err := w.cq.Wait(context.Background(), buf[i:])
		if err != nil {
			return false
		}
		i += got
	}
	return buf[len(buf)-1].Err() == nil
}
