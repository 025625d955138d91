//go:build linux

package cm

import (
	"errors"
	"net/netip"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
)

// withDescriptors runs f while the process can open only so many more.
func (w world) withDescriptors(spare int, f func()) {
	w.Helper()
	var limit unix.Rlimit
	require.NoError(w, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	require.NoError(w, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: limit.Max}))
	var filler []int
	defer func() {
		assert.NoError(w, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit))
		for _, fd := range filler {
			assert.NoError(w, unix.Close(fd))
		}
	}()
	for {
		fd, err := unix.Dup(unix.Stderr)
		if err != nil {
			require.ErrorIs(w, err, unix.EMFILE)
			break
		}
		filler = append(filler, fd)
	}
	for _, fd := range filler[:spare] {
		require.NoError(w, unix.Close(fd))
	}
	filler = filler[spare:]
	f()
}

// The limit strikes at each descriptor in turn, until a connection fits.
func (w world) climbToTheLimit() {
	for spare, connected := 0, false; !connected; spare++ {
		require.Less(w, spare, 30)
		w.withDescriptors(spare, func() {
			listener, err := cm.Listen(w.ctx, ipv4+":0")
			if err == nil {
				defer w.close(listener)
				var client, server *cm.Conn
				if client, server, err = connect(w.ctx, listener, cm.Dialer{}, listener.Addr().String()); err == nil {
					defer w.close(client, server)
					w.say(client, server, "there was room")
					connected = true
					return
				}
			}
			if errors.Is(err, cm.ErrPeerShortage) {
				assert.ErrorContains(w, err, "RLIMIT_NOFILE", "with %d to spare", spare)
			} else {
				assert.ErrorIs(w, err, unix.EMFILE, "with %d to spare", spare)
			}
		})
		require.False(w, connected && spare == 0, "the limit had no effect")
	}
}

func TestDescriptorLimit(t *testing.T) {
	w := begin(t)
	w.climbToTheLimit()

	// A listener outlasts the shortage, and its connections do not notice it.
	rejected := make(chan error, 1)
	listener, err := (&cm.ListenConfig{OnReject: func(_ netip.AddrPort, err error) { rejected <- err }}).Listen(w.ctx, ipv4+":0")
	w.own(listener, err)
	client, server := w.pair(listener, cm.Dialer{}, listener.Addr().String())
	unlucky := w.resolve(listener, cm.Config{})
	w.postRecv(unlucky, rig.Recvs(1, 2)...)
	accept := rig.Go(t, func() error {
		conn, err := listener.Accept(w.ctx)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	w.withDescriptors(0, func() {
		assert.ErrorIs(t, unlucky.Establish(w.ctx, nil), cm.ErrPeerShortage)
		assert.ErrorIs(t, <-rejected, unix.EMFILE)
		w.flushed(unlucky, 1, 2)
		w.say(client, server, "at the limit")
		w.close(unlucky)
	})
	w.own(cm.Dial(w.ctx, listener.Addr().String()))
	assert.NoError(t, accept.Wait())
}

// The libraries are not yet loaded when the limit strikes.
func TestDescriptorLimitAtFirstUse(t *testing.T) {
	w := beginUnchecked(t)
	if os.Getenv(freshVariable) == "" {
		w.rerun(t.Name())
		return
	}
	w.climbToTheLimit()
}
