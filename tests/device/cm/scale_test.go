//go:build linux

package cm

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
)

func (w world) queuePairs() (n int) {
	_, counts, _ := strings.Cut(w.resources(), " qp ")
	_, err := fmt.Sscan(counts, &n)
	require.NoError(w, err)
	return n
}

func TestHundredConnectionsAtOnce(t *testing.T) {
	const connections, requests = 100, 48
	w := begin(t)
	listener, idle := w.listen(""), w.queuePairs()
	flows := make([]*flow, 2*connections)
	var group errgroup.Group
	for i := range connections {
		group.Go(func() (err error) {
			defer w.progressed()
			flows[2*i], err = dialFlow(w.ctx, dialAddress([]string{ipv4, ipv6}[i%2], listener), cm.Config{})
			return err
		})
		group.Go(func() (err error) {
			flows[2*i+1], err = acceptFlow(w.ctx, listener, cm.Config{})
			return err
		})
	}
	err := group.Wait()
	for _, f := range flows {
		if f != nil {
			w.own(f, nil)
		}
	}
	require.NoError(t, err)
	assert.Equal(t, idle+2*connections, w.queuePairs())

	for _, f := range flows {
		f.progressed = w.progressed
		group.Go(func() error { return errors.Join(f.run(w.ctx, requests), f.failure) })
	}
	require.NoError(t, group.Wait())
	for _, f := range flows {
		assert.EqualValues(t, requests+requests/2, f.completions.Load())
	}
}

func TestThousandCycles(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	idle := w.resources()
	for i := range 1000 {
		w.progressed()
		first, second, err := connect(w.ctx, listener, cm.Dialer{}, listener.Addr().String())
		require.NoError(t, err, "cycle %d", i)
		if i%2 == 1 {
			first, second = second, first
		}
		require.NoError(t, first.Close())
		if i%4 < 2 {
			require.ErrorIs(t, w.ended(second), cm.ErrDisconnected, "cycle %d", i)
		}
		require.NoError(t, second.Close())
	}
	assert.Equal(t, idle, w.resources(), "with the listener still open")
}

func TestHundredRejections(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	idle := w.resources()
	for i := range 100 {
		dial := rig.Go(t, func() error { _, err := cm.Dial(w.ctx, listener.Addr().String()); return err })
		require.NoError(t, w.next(listener).Reject(fmt.Appendf(nil, "no. %d", i)))
		require.EqualError(t, dial.Wait(), fmt.Sprintf(`dial rdma %v: connection rejected: "no. %d"`, listener.Addr(), i))
	}
	// An unacknowledged event would have hung the destruction of its identifier.
	assert.Equal(t, idle, w.resources(), "with the listener still open")
}

// Dialers give up, and the listener closes, at every stage of the handshake.
func TestCloseDuringHandshakes(t *testing.T) {
	w := begin(t)
	for round := range 12 {
		listener := w.listen("")
		var group errgroup.Group
		var dialling []*cm.Conn
		for range 6 {
			conn, err := new(cm.Dialer).Resolve(w.ctx, dialAddress(ipv4, listener))
			require.NoError(t, err)
			dialling = append(dialling, conn)
		}
		for i, conn := range dialling {
			group.Go(func() error {
				err := conn.Establish(w.ctx, nil)
				_, rejected := errors.AsType[*cm.RejectError](err)
				closed := i == 5 && errors.Is(err, net.ErrClosed)
				if rejected || closed || errors.Is(err, cm.ErrRefused) || errors.Is(err, cm.ErrDisconnected) {
					err = nil
				}
				return errors.Join(err, conn.Close())
			})
		}
		group.Go(dialling[5].Close)
		for range round % 4 {
			conn, err := listener.Accept(w.ctx)
			require.NoError(t, err)
			group.Go(conn.Close)
		}
		group.Go(listener.Close)
		w.close(listener)
		require.NoError(t, rig.Go(t, group.Wait).Wait())
	}
}

func TestChurnOnSharedQueues(t *testing.T) {
	const connections, warmUp, heapSlack = 10_000, 500, 512 << 10
	w := begin(t)
	device, err := ibverbs.Open(w.device)
	w.own(device, err)
	pd, err := device.AllocPD()
	require.NoError(t, err)
	cq, err := device.CreateCQ(ibverbs.CQConfig{})
	require.NoError(t, err)
	srq, err := pd.CreateSRQ(ibverbs.SRQConfig{})
	require.NoError(t, err)
	ring, err := srq.CreateRecvRing(cq, 8, 8)
	require.NoError(t, err)
	config := cm.Config{PD: pd, QP: ibverbs.QPConfig{SendCQ: cq, SRQ: srq, SendDepth: 1}, KeepAlive: time.Minute}
	listener, err := (&cm.ListenConfig{Config: config}).Listen(w.ctx, ipv4+":0")
	w.own(listener, err)

	churn := func(n int) (heap, goroutines, descriptors int) {
		for range n {
			w.progressed()
			client, server, err := connect(w.ctx, listener, cm.Dialer{Config: config}, listener.Addr().String())
			require.NoError(t, err)
			require.NoError(t, w.do(client, ibverbs.Send{}))
			message, err := ring.Next(w.ctx)
			require.NoError(t, err)
			require.NoError(t, errors.Join(message.Release(), client.Close(), server.Close()))
		}
		time.Sleep(time.Second) // for the last connection's events
		runtime.GC()
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return int(stats.HeapAlloc), runtime.NumGoroutine(), len(open)
	}
	heap, goroutines, descriptors := churn(warmUp)
	heapAfter, goroutinesAfter, descriptorsAfter := churn(connections)
	t.Logf("heap %d to %d bytes, goroutines %d to %d, descriptors %d to %d", heap, heapAfter, goroutines, goroutinesAfter, descriptors, descriptorsAfter)
	assert.Less(t, heapAfter-heap, heapSlack)
	assert.LessOrEqual(t, goroutinesAfter, goroutines)
	assert.Equal(t, descriptors, descriptorsAfter)
}
