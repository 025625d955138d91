package rdmanet_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

func TestDialTimeout(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		listener := w.Listen(rdmanet.ListenConfig{Backlog: 1})
		w.Dial(rdmanet.Dialer{}, listener.Addr().String())
		took, err := timed(func() error {
			_, err := (&rdmanet.Dialer{DialTimeout: time.Second}).Dial(w.Client, listener.Addr().String())
			return err
		})
		w.ExpectError(err, "dial", context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))
		assert.Equal(t, time.Second, took)
	})
}

// That the option reaches the QP is cm's to test.
func TestTrafficClassIsPassedOn(t *testing.T) {
	device, ctx := memoryHost(t, memdev.Test(t, 1))
	w := streamtest.NewWorld(t, ctx, ctx, device.Addr().String())
	device.Host().Intercept(func(v memdev.Verb) error {
		if v == memdev.SetOption {
			return syscall.EDOM
		}
		return nil
	})
	_, err := (&rdmanet.ListenConfig{TrafficClass: 0x68}).Listen(ctx, ":0")
	w.ExpectError(err, "listen", syscall.EDOM)
	_, err = (&rdmanet.Dialer{TrafficClass: 0x68}).Dial(ctx, w.Host+":1")
	w.ExpectError(err, "dial", syscall.EDOM)
	_, err = rdmanet.Dial(ctx, w.Host+":1")
	w.ExpectError(err, "dial", syscall.ECONNREFUSED)
}

func TestRetryTimersDecideWhichOutageAStreamOutlasts(t *testing.T) {
	for _, test := range []struct {
		ackTimeout, outage time.Duration
		retries            int
		survives           bool
	}{
		{0, 3 * time.Second, 0, true},
		{0, 4 * time.Second, 0, false},
		{0, 2 * time.Second, 1, false},
		{2 * time.Second, 16 * time.Second, 7, true},
	} {
		simulate(t, "", func(t *testing.T, w world) {
			listener := w.Listen(rdmanet.ListenConfig{KeepAlive: time.Minute, AckTimeout: test.ackTimeout, Retries: test.retries})
			dialer := rdmanet.Dialer{KeepAlive: time.Minute, AckTimeout: test.ackTimeout, Retries: test.retries}
			client, server := w.Dial(dialer, listener.Addr().String()), w.Accept(listener)
			synctest.Wait()
			w.server.SetReachable(false)
			w.write(client, []byte("x"))
			w.write(server, []byte("x"))
			time.Sleep(test.outage)
			for _, conn := range []*rdmanet.Conn{client, server} {
				assert.Equal(t, test.survives, conn.Stats().LastError == nil, "%+v", test)
			}
			w.server.SetReachable(true)
			assert.Equal(t, test.survives, streamtest.ReadError(server) == nil, "%+v", test)
		})
	}
}
