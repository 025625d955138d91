package ibverbs

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// scalings set up n objects, and return the work that is timed.
var scalings = []struct {
	name  string
	setUp func(r *memoryRig, n int) func()
}{
	{"close QPs with Requests", func(r *memoryRig, n int) func() {
		qps := r.qpsOnOneCQ(n)
		for _, qp := range qps {
			got(qp.StartRecv(Recv{}))(r)
		}
		return func() { closeAll(r, qps) }
	}},
	{"drain QPs", func(r *memoryRig, n int) func() {
		qps := r.qpsOnOneCQ(n)
		for _, qp := range qps {
			got(qp.PostRecv(Recv{}, Recv{}))(r)
			require.NoError(r.tb, qp.Abort())
		}
		return func() {
			for _, qp := range qps {
				require.Len(r.tb, got(qp.Drain(r.tb.Context()))(r), 2)
			}
		}
	}},
	{"close CQs of a channel", func(r *memoryRig, n int) func() {
		_, cqs := r.cqsOnOneChannel(n)
		return func() { closeAll(r, cqs) }
	}},
	{"wake a channel for each CQ", func(r *memoryRig, n int) func() {
		channel, cqs := r.cqsOnOneChannel(n)
		var qps []*QP
		for _, cq := range cqs {
			qps = append(qps, r.qp(QPConfig{SendCQ: cq, SendDepth: 1, RecvDepth: 1}))
			got(qps[len(qps)-1].PostRecv(Recv{}))(r)
		}
		return func() {
			for i := range qps {
				require.NoError(r.tb, qps[len(qps)-1-i].Abort())
				_, _, err := channel.Wait(r.tb.Context(), make([]Completion, 1))
				require.NoError(r.tb, err)
			}
		}
	}},
	{"wake each Request", func(r *memoryRig, n int) func() {
		qp, peer := r.pair(QPConfig{RecvDepth: n}, QPConfig{SendDepth: n})
		woken := make(chan struct{})
		var started sync.WaitGroup
		for range n {
			request := got(qp.StartRecv(Recv{}))(r)
			started.Add(1)
			go func() {
				started.Done()
				assert.NoError(r.tb, errorOf(request.Wait(r.tb.Context())))
				woken <- struct{}{}
			}()
		}
		started.Wait()
		return func() {
			for range n {
				got(peer.PostSend(Send{}))(r)
				<-woken
			}
		}
	}},
}

func closeAll[T interface{ Close() error }](r *memoryRig, objects []T) {
	for _, o := range objects {
		require.NoError(r.tb, o.Close())
	}
}

func (r *memoryRig) qpsOnOneCQ(n int) (qps []*QP) {
	for cq := r.cq(CQConfig{}); len(qps) < n; {
		qps = append(qps, r.qp(QPConfig{SendCQ: cq, SendDepth: 1, RecvDepth: 2}))
	}
	return qps
}

func (r *memoryRig) cqsOnOneChannel(n int) (channel *Channel, cqs []*CQ) {
	for channel = got(r.device.CreateChannel(ChannelConfig{}))(r); len(cqs) < n; {
		cqs = append(cqs, r.cq(CQConfig{Channel: channel, Size: 4}))
	}
	return channel, cqs
}

// BenchmarkScaling reports how much longer each number of objects takes than the
// one before, by the fastest run of each. The third tells a step in the cost of
// each object, as when they outgrow the CPU's cache, from growth that goes on.
func BenchmarkScaling(b *testing.B) {
	for _, s := range scalings {
		b.Run(s.name, func(b *testing.B) {
			fastest := map[int]time.Duration{1_000: time.Hour, 10_000: time.Hour, 30_000: time.Hour}
			for b.Loop() {
				for n, before := range fastest {
					r := newMemoryRig(b, quirks.Of("mlx5", 65))
					work := s.setUp(r, n)
					runtime.GC()
					start := time.Now()
					work()
					fastest[n] = min(before, time.Since(start))
					require.NoError(b, r.device.Close())
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(fastest[1_000].Seconds()*1e3, "ms/1k")
			b.ReportMetric(float64(fastest[10_000])/float64(fastest[1_000]), "10k/1k")
			b.ReportMetric(float64(fastest[30_000])/float64(fastest[10_000]), "30k/10k")
		})
	}
}
