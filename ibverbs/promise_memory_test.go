package ibverbs_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

func TestACancelledTransferNeverSendsTheNextUsersData(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp, far, write, target := cable(t, r, host)
		pool, err := r.PD.CreatePool(1, len(target), 0)
		require.NoError(t, err)
		far.SetLink(false)
		write.Buffer, _ = pool.TryGet()
		copy(write.Buffer.Bytes(), "first")
		require.ErrorIs(t, qp.Transfer(within(t, 10*time.Millisecond), write), context.DeadlineExceeded)
		require.NoError(t, pool.Put(write.Buffer))

		time.AfterFunc(100*time.Millisecond, func() { far.SetLink(true) })
		again, err := pool.Get(r.Context())
		require.NoError(t, err)
		copy(again.Bytes(), "other")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		assert.Equal(t, "first", string(target))
	})
}

func TestMemoryOutlivesTheDeviceThatAllocatedIt(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp, _, write, target := cable(t, r, host)
		failed := onHost(t, host)
		second, err := r.PD.Register(failed.Text("cache").Bytes(), 0)
		require.NoError(t, err)
		r.Close(failed.Device)
		write.Buffer = second.Buffer()
		r.Do(qp, write)
		assert.Equal(t, "cache", string(target))
	})
}

// The data moves only at the end of the latency, which is after each of these has returned.
func TestNothingLandsAfterItsBufferHasComeBack(t *testing.T) {
	ends := map[string]func(*rig.Rig, *ibverbs.QP, *ibverbs.MR) error{
		"Drain": func(r *rig.Rig, qp *ibverbs.QP, _ *ibverbs.MR) error {
			_, err := qp.Drain(r.Context())
			return err
		},
		"Modify": func(_ *rig.Rig, qp *ibverbs.QP, _ *ibverbs.MR) error {
			return qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE)
		},
		"Reset":        func(_ *rig.Rig, qp *ibverbs.QP, _ *ibverbs.MR) error { return qp.Reset() },
		"QP.Close":     func(_ *rig.Rig, qp *ibverbs.QP, _ *ibverbs.MR) error { return qp.Close() },
		"MR.Close":     func(_ *rig.Rig, _ *ibverbs.QP, mr *ibverbs.MR) error { return mr.Close() },
		"Device.Close": func(r *rig.Rig, _ *ibverbs.QP, _ *ibverbs.MR) error { return r.Device.Close() },
	}
	for _, provider := range []string{"mlx5", "mlx5 DC", "rxe", "siw"} {
		for name, end := range ends {
			t.Run(provider+", "+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					provider, dc := strings.CutSuffix(provider, " DC")
					r := onHost(t, ibverbstest.Install(t, ibverbstest.Provider(provider), ibverbstest.Latency(time.Millisecond)))
					qp, _ := r.RC()
					var to *ibverbs.AH
					if dc {
						target, err := r.PD.CreateQP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCT, RecvCQ: qp.RecvCQ(), SRQ: r.SRQ(ibverbs.SRQConfig{})})
						require.NoError(t, err)
						qp = r.QP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI})
						to = r.DatagramEnd(qp, target.Endpoint()).To
					}
					memory := make([]byte, 4)
					sink, err := r.PD.Register(memory, ibverbs.LocalWrite)
					require.NoError(t, err)
					_, err = qp.StartSend(ibverbs.Send{Op: ibverbs.OpRead, To: to, Buffer: sink.Buffer(), Remote: r.Text("late").Remote()})
					require.NoError(t, err)
					require.NoError(t, end(r, qp, sink))
					before := bytes.Clone(memory)
					time.Sleep(time.Second)
					synctest.Wait()
					assert.Equal(t, before, memory)
				})
			})
		}
	}
}

// lateContext calls then when it is asked why it has ended.
type lateContext struct {
	context.Context
	then func()
}

func (c lateContext) Err() error {
	err := c.Context.Err()
	if err != nil {
		c.then()
	}
	return err
}

// A caller that got the context's error would send the message a second time.
func TestATransferThatEndsAlongWithItsContextGivesItsOutcome(t *testing.T) {
	inBubble(t, "", func(t *testing.T, host *ibverbstest.Host, r *rig.Rig) {
		qp, _ := r.Pair(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{Mode: ibverbs.BusyPoll})}, ibverbs.QPConfig{})
		target := r.Text(".....")
		write := ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("hello"), Remote: target.Remote()}
		host.HoldCompletions(true)
		assert.NoError(t, qp.Transfer(lateContext{within(t, time.Second), func() {
			host.HoldCompletions(false)
			r.Empty(qp.SendCQ())
		}}, write))
		assert.Equal(t, "hello", string(target.Bytes()))
	})
}

func TestAPoolFeedsAWindowThatSignalsLessOftenThanItHasBuffers(t *testing.T) {
	for name, get := range map[string]func(context.Context, *ibverbs.Pool) (ibverbs.Buffer, error){
		"Get": func(ctx context.Context, pool *ibverbs.Pool) (ibverbs.Buffer, error) { return pool.Get(ctx) },
		"TryGet": func(ctx context.Context, pool *ibverbs.Pool) (ibverbs.Buffer, error) {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				if b, ok := pool.TryGet(); ok {
					return b, nil
				}
			}
			return ibverbs.Buffer{}, ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := onHost(t, ibverbstest.NewHosts(t, 1, ibverbstest.Latency(time.Millisecond))[0])
				qp, _ := r.RC()
				pool, err := qp.PD().CreatePool(3, 1, 0)
				require.NoError(t, err)
				window, err := qp.CreateSendWindow(ibverbs.SendWindowConfig{SignalEvery: 7})
				require.NoError(t, err)
				const text = "each byte is from the pool"
				ctx, target := within(t, time.Second), r.Text(strings.Repeat(".", len(text)))
				for i := range len(text) {
					b, err := get(ctx, pool)
					require.NoError(t, err)
					b.Bytes()[0] = text[i]
					_, err = window.Post(ctx, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: b, Remote: target.Remote().Slice(i, i+1)})
					require.NoError(t, err)
					require.NoError(t, pool.Put(b))
				}
				require.NoError(t, window.Sync(ctx))
				assert.Equal(t, text, string(target.Bytes()))
				assert.EqualValues(t, len(text), window.Completed())
			})
		})
	}
}
