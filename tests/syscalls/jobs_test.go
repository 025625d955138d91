//go:build linux && !nordma

package syscalls

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/testenv"
)

func open(b *testing.B) *ibverbs.PD {
	device, err := ibverbs.Open("")
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, device.Close()) })
	pd, err := device.AllocPD()
	require.NoError(b, err)
	return pd
}

// connect makes a CQ, and a QP that is connected to itself.
func connect(b *testing.B, pd *ibverbs.PD) *ibverbs.QP {
	cq, err := pd.Device().CreateCQ(ibverbs.CQConfig{})
	require.NoError(b, err)
	qp, err := pd.CreateQP(ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq})
	require.NoError(b, err)
	require.NoError(b, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
	return qp
}

// BenchmarkWakeup waits for one write at a time. On the emulated mlx5 adapter
// neither a post nor an arming is a system call, so all of them are the wait's.
// A wait that finds its completion at once is added to the next.
func BenchmarkWakeup(b *testing.B) {
	qp, buf := connect(b, open(b)), make([]ibverbs.Completion, 1)
	cq := qp.SendCQ()
	var last ibverbs.CQStats
	b.ReportAllocs()
	count(b, func() {
		for woken := false; !woken; {
			_, err := qp.PostSend(ibverbs.Send{Op: ibverbs.OpWrite})
			if err == nil {
				_, err = cq.Wait(b.Context(), buf)
			}
			if err != nil {
				b.Fatal(err)
			}
			now := cq.Stats()
			woken, last = now.Events > last.Events && now.FoundAfterArm == last.FoundAfterArm, now
		}
	})
}

// BenchmarkSetUp makes, connects and closes a CQ and a QP. It needs a kernel device.
func BenchmarkSetUp(b *testing.B) {
	testenv.Device(b)
	pd := open(b)
	count(b, func() { require.NoError(b, connect(b, pd).SendCQ().Close()) })
}
