package memdev

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// exchange returns a function that moves one message, and polls its two completions.
func exchange(a, b *end, sendFirst bool) func() {
	send, recv, wcs := a.wr(1, verbs.IBV_WR_SEND, a.sge(0, 8)), &verbs.RecvWR{}, make([]verbs.WC, 1)
	recv.SetSGList([]verbs.SGE{b.sge(0, 64)})
	return func() {
		if sendFirst {
			must(a.qp.Sends.PostSend(send))
		}
		must(b.qp.Recvs.PostRecv(recv))
		if !sendFirst {
			must(a.qp.Sends.PostSend(send))
		}
		if must(a.cq.Completions.Poll(wcs))+must(b.cq.Completions.Poll(wcs)) != 2 || wcs[0].Status != success {
			a.t.Fatal("the message did not arrive")
		}
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	for _, kind := range []verbs.QPType{rc, uc, ud, driver.SRD} {
		a, b := pair(t, Config{Quirks: quirks.Quirks{HasSRD: true}}, kind)
		assert.Zero(t, testing.AllocsPerRun(100, exchange(a, b, false)), kind)
	}
	a, b, _ := shared(ends(t, Config{}))
	assert.Zero(t, testing.AllocsPerRun(100, exchange(a, b, true)), "waiting for an SRQ")
}

func BenchmarkMessage(b *testing.B) {
	from, to := pair(b, Config{}, rc)
	move := exchange(from, to, false)
	b.ReportAllocs()
	for b.Loop() {
		move()
	}
}

// BenchmarkManyQPs fails and destroys QPs whose flushes share a CQ. The time per QP should not grow with their number.
func BenchmarkManyQPs(b *testing.B) {
	for _, count := range []int{1000, 10000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			e, _ := ends(b, Config{Quirks: quirks.Quirks{DropsCompletionsOnReset: true}})
			e.cq = must(e.CreateCQ(driver.CQConfig{Size: count}))
			for b.Loop() {
				qps := make([]*end, count)
				for i := range qps {
					qps[i] = e.withQP(rc)
					qps[i].connect(qps[i], verbs.IBV_QPS_RTS)
					qps[i].recv(1)
					qps[i].moveTo(verbs.IBV_QPS_ERR)
				}
				for _, q := range qps {
					assert.NoError(b, q.DestroyQP(q.qp))
					assert.NoError(b, q.DestroyAH(q.ah))
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/QP")
		})
	}
}
