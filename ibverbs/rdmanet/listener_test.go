package rdmanet_test

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

func TestBadSettings(t *testing.T) {
	w := begin(t, "")
	for text, config := range map[string]rdmanet.ListenConfig{
		"ReadBuffer is 1023":       {ReadBuffer: 1023},
		"ReadBuffer is -1":         {ReadBuffer: -1},
		"WriteBuffer is 536870913": {WriteBuffer: 1<<29 + 1},
		"KeepAlive is 15ns":        {KeepAlive: 15},
		"Retries is 8":             {Retries: 8},
		"Timeout is -1ns":          {AckTimeout: -1},
		"Backlog is -1":            {Backlog: -1},
		"Backlog is 65537":         {Backlog: 1<<16 + 1},
	} {
		_, err := config.Listen(w.Server, ":0")
		w.ExpectError(err, "listen", ibverbs.ErrInvalid)
		assert.ErrorContains(t, err, text)
	}
	_, err := (&rdmanet.Dialer{WriteBuffer: 1}).Dial(w.Client, w.Host+":1")
	w.ExpectError(err, "dial", ibverbs.ErrInvalid)
	_, err = rdmanet.Dial(w.Client, w.Host)
	w.ExpectError(err, "dial")
	assert.ErrorContains(t, err, "missing port")
}

func TestTheBacklogBoundsWhatIsSetUp(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		listener := w.Listen(rdmanet.ListenConfig{Backlog: 2})
		address := listener.Addr().String()
		first := w.Dial(rdmanet.Dialer{}, address)
		synctest.Wait() // Dial may return before the listener's side of the handshake ends.
		w.Dial(rdmanet.Dialer{}, address)
		synctest.Wait()
		_, receives := w.server.Posted()

		ctx, cancel := context.WithTimeout(w.Client, 5*time.Second)
		defer cancel()
		_, err := rdmanet.Dial(ctx, address)
		w.ExpectError(err, "dial", context.DeadlineExceeded)
		assert.True(t, os.IsTimeout(err))
		_, after := w.server.Posted()
		assert.Equal(t, receives, after)

		w.Say(first, w.Accept(listener), "it waited for Accept")
		w.Accept(listener)
		w.Say(w.Dial(rdmanet.Dialer{}, address), w.Accept(listener), "the dial that gave up is passed over")
	})
}

// memoryHost gives control of single verbs, which package ibverbstest does not.
func memoryHost(t *testing.T, network *memdev.Network) (*memdev.Device, context.Context) {
	device := network.MustAdd(t, memdev.Config{})
	return device, driver.WithHost(context.Background(), device.Host())
}

// sayHello gives a valid handshake, for a dialler that does nothing more.
func sayHello(*cm.Conn) ([]byte, error) {
	return hex.DecodeString("0100001000000000" + "00000000000010000000000100000002" + "00000000000020000000000200001000")
}

func TestStalledHandshakesDoNotStallAccept(t *testing.T) {
	for stalled, delay := range map[int]time.Duration{2: 0, 3: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			network := memdev.Test(t, 1)
			device, server := memoryHost(t, network)
			_, client := memoryHost(t, network)
			slow, slowClient := memoryHost(t, network)
			w := streamtest.NewWorld(t, client, server, device.Addr().String())
			reasons := make(chan error, stalled)
			listener := w.Listen(rdmanet.ListenConfig{Backlog: 3, OnReject: func(_ netip.AddrPort, err error) { reasons <- err }})
			address := listener.Addr().String()
			t.Cleanup(synctest.Wait)

			// These diallers hang just before the last message of the handshake.
			resume := make(chan struct{})
			defer close(resume)
			slow.Host().Intercept(func(v memdev.Verb) error {
				if v == memdev.Establish {
					<-resume
				}
				return nil
			})
			for range stalled {
				go func() {
					link, err := new(cm.Dialer).DialFunc(slowClient, address, sayHello)
					if err == nil {
						_ = link.Close()
					}
				}()
			}
			synctest.Wait()

			start := time.Now()
			w.Say(w.Dial(rdmanet.Dialer{}, address), w.Accept(listener), "served")
			assert.Equal(t, delay, time.Since(start))
			for range stalled {
				assert.ErrorIs(t, <-reasons, syscall.ETIMEDOUT)
			}
			assert.Equal(t, cmp.Or(delay, 30*time.Second), time.Since(start))
		})
	}
}

func TestAHandshakeIsNotDroppedForTheListenersOwnDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memdev.Test(t, 1)
		device, server := memoryHost(t, network)
		_, client := memoryHost(t, network)
		w := streamtest.NewWorld(t, client, server, device.Addr().String())
		listener := w.Listen(rdmanet.ListenConfig{Backlog: 1})
		device.Intercept(func(v memdev.Verb) error {
			if v == memdev.RegMR {
				time.Sleep(time.Second)
			}
			return nil
		})
		var dials []func() error
		for range 2 {
			dials = append(dials, streamtest.Go(func() error {
				conn, err := rdmanet.Dial(client, listener.Addr().String())
				if err == nil {
					err = conn.Close()
				}
				return err
			}))
		}
		for range dials {
			w.Accept(listener)
		}
		for _, dialled := range dials {
			assert.NoError(t, dialled())
		}
	})
}

func TestAListenerSurvivesAShortage(t *testing.T) {
	for verb, shortage := range map[memdev.Verb]error{
		memdev.CreateCQ: syscall.EMFILE, memdev.CreateQP: syscall.ENOMEM, memdev.RegMR: syscall.ENOMEM,
	} {
		network := memdev.Test(t, 1)
		device, server := memoryHost(t, network)
		_, client := memoryHost(t, network)
		w := streamtest.NewWorld(t, client, server, device.Addr().String())
		reasons := make(chan error, 2)
		listener := w.Listen(rdmanet.ListenConfig{OnReject: func(_ netip.AddrPort, err error) { reasons <- err }})
		address := listener.Addr().String()

		device.Intercept(func(v memdev.Verb) error {
			if v == verb {
				return shortage
			}
			return nil
		})
		_, err := rdmanet.Dial(w.Client, address)
		w.ExpectError(err, "dial", syscall.ECONNREFUSED, cm.ErrPeerShortage)
		assert.ErrorIs(t, <-reasons, shortage)
		_, err = rdmanet.Dial(w.Server, address)
		w.ExpectError(err, "dial", shortage)

		device.Intercept(nil)
		w.Say(w.Dial(rdmanet.Dialer{}, address), w.Accept(listener), "the listener goes on")
		assert.Empty(t, reasons, "each is told once")
	}
}

func TestRemovingTheDeviceEndsTheListener(t *testing.T) {
	onEach(t, func(t *testing.T, w world) {
		listener := w.Listen(rdmanet.ListenConfig{})
		w.Dial(rdmanet.Dialer{}, listener.Addr().String())
		w.server.RemoveDevice()
		synctest.Wait()
		_, err := listener.Accept()
		w.ExpectError(err, "accept", cm.ErrDeviceRemoved)
		assert.NoError(t, listener.Close())
	})
}
