//go:build linux

package cm

import (
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
	"github.com/genverbs/verbs/internal/testenv"
)

const keepAlive = 4 * time.Second

func keepAliveFindsAVanishedPeer(t *testing.T) {
	w := beginUnchecked(t)
	config := cm.Config{KeepAlive: keepAlive, RecvRing: cm.RingConfig{Count: 2, Size: 8}}
	listener, err := (&cm.ListenConfig{Config: config}).Listen(w.ctx, ":0")
	w.own(listener, err)
	dialer := from(plain)
	unwatched, server := w.pair(listener, dialer, dialAddress(jumbo, listener))
	other := w.listen(jumbo)
	dialer.Config = config
	client, _ := w.pair(other, dialer, other.Addr().String())

	for _, link := range []string{"lo", "jumbo", "plain"} {
		w.run("tc qdisc add dev " + link + " root netem loss 100%")
		defer w.run("tc qdisc delete dev " + link + " root")
	}
	for _, conn := range []*cm.Conn{client, server} {
		_, err := conn.RecvRing().Next(w.ctx)
		assert.ErrorIs(t, err, cm.ErrPeerSilent)
		assert.ErrorIs(t, w.ended(conn), cm.ErrPeerSilent)
	}
	assert.NoError(t, unwatched.Err())
}

// Probes cross reads, writes and sends in both directions.
func TestKeepAliveUnderLoad(t *testing.T) {
	w := begin(t)
	listener := w.listen("")
	client, server := w.flows(listener, dialAddress(ipv6, listener), cm.Config{KeepAlive: keepAlive})
	wait := w.load(client, server)
	time.Sleep(keepAlive * 5 / 4)
	assert.NoError(t, errors.Join(client.conn.Err(), server.conn.Err()))
	require.NoError(t, client.conn.Disconnect())
	wait()
}

func TestKeepAliveLeavesRpingAlone(t *testing.T) {
	w := begin(t)
	server := w.serve(testenv.Tool(t, "rping"), "-s", "-v", "-a", ipv4, "-p", "7500")
	config := cm.Config{KeepAlive: keepAlive, RecvRing: cm.RingConfig{Count: 2, Size: 16}}
	conn, err := (&cm.Dialer{Config: config}).Dial(w.ctx, ipv4+":7500")
	w.own(conn, err)
	time.Sleep(keepAlive * 5 / 4) // two probes
	require.NoError(t, conn.Err())
	n, err := conn.CQ().Poll(make([]ibverbs.Completion, 1))
	require.NoError(t, err)
	assert.Zero(t, n)

	// rping still takes an offer, reads the buffer and answers.
	text, offer := w.alloc(conn, 64), w.alloc(conn, 16)
	copy(text.Bytes(), "after the silence")
	remote := text.Remote()
	_, err = binary.Encode(offer.Bytes(), binary.BigEndian, struct {
		Addr     uint64
		Key, Len uint32
	}{remote.Addr, remote.Key, 64})
	require.NoError(t, err)
	require.NoError(t, w.do(conn, ibverbs.Send{Buffer: offer.Buffer()}))
	_, err = conn.RecvRing().Next(w.ctx)
	require.NoError(t, err)
	w.close(conn)
	_ = rig.Go(t, server.Wait).Wait() // it counts a hang-up in mid-ping as a failure
	assert.Contains(t, server.stdout.String(), "after the silence")
}

// Only Soft-iWARP has a socket to ask about.
func TestUnacknowledged(t *testing.T) {
	w := begin(t)
	client, server := w.connect()
	w.say(client, server, "acknowledged")
	if _, ok := client.Unacknowledged(); !overTCP(t) {
		assert.False(t, ok)
		return
	}
	drained := func() bool {
		bytes, ok := client.Unacknowledged()
		return ok && bytes == 0
	}
	w.eventually("TCP's acknowledgement", drained)
	mend := w.cut()
	assert.NoError(t, w.do(client, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: w.alloc(client, 1000).Buffer(), Remote: w.alloc(server, 1000).Remote()}))
	bytes, _ := client.Unacknowledged()
	mend()
	assert.Greater(t, bytes, 1000)
	w.eventually("TCP's acknowledgement", drained)
}

// The VM cannot load the module again, so the tests that need it come before this one.
func TestKeepAliveWithoutTCPDiag(t *testing.T) {
	w := begin(t)
	require.NoError(t, unix.DeleteModule("tcp_diag", 0))
	listener := w.listen(ipv4)
	client, server := w.pair(listener, cm.Dialer{Config: cm.Config{KeepAlive: keepAlive}}, listener.Addr().String())
	_, ok := client.Unacknowledged()
	assert.False(t, ok)
	time.Sleep(keepAlive * 3 / 4)
	w.say(client, server, "after a probe")
}
