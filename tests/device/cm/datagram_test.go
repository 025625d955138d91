//go:build linux

package cm

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
	"github.com/genverbs/verbs/internal/testenv"
)

// How many datagrams udaddy and mckey send by default, and of what size.
const datagrams, datagramSize = 10, 100

var withInbox = cm.PacketConfig{RecvRing: cm.RingConfig{Count: 2 * datagrams, Size: ibverbs.GRHSize + datagramSize}}

// hasDatagrams checks the refusal on a device that has none.
func (w world) hasDatagrams() bool {
	if !overTCP(w.T) {
		return true
	}
	_, err := cm.ListenPacket(w.ctx, ipv4+":0")
	assert.ErrorIs(w, err, errors.ErrUnsupported)
	return false
}

func (w world) listenPacket(address string) *cm.PacketConn {
	w.Helper()
	p, err := withInbox.Listen(w.ctx, address)
	w.own(p, err)
	return p
}

// sendTo gives its QP's number as immediate data, as udaddy does.
func (w world) sendTo(from *cm.PacketConn, to *ibverbs.AH, text string) {
	w.Helper()
	mr, err := from.PD().Register([]byte(text), 0)
	require.NoError(w, err)
	request, err := from.QP().StartSend(ibverbs.Send{Op: ibverbs.OpSendImm, Imm: from.QP().QPN(), Buffer: mr.Buffer(), To: to})
	require.NoError(w, err)
	_, err = request.Wait(w.ctx)
	require.NoError(w, err)
}

// receive returns the next datagram, and a handle for its sender.
func (w world) receive(p *cm.PacketConn) (string, *ibverbs.AH) {
	w.Helper()
	m, err := p.RecvRing().Next(w.ctx)
	require.NoError(w, err)
	defer func() { assert.NoError(w, m.Release()) }()
	back, err := p.QP().CreateReplyAH(m.Completion, m.Data)
	require.NoError(w, err)
	return string(m.Data[ibverbs.GRHSize:]), back
}

func (w world) hears(p *cm.PacketConn, want string) *ibverbs.AH {
	w.Helper()
	text, back := w.receive(p)
	assert.Equal(w, want, text)
	return back
}

func (w world) joined(g *cm.Group, err error) *cm.Group {
	w.Helper()
	require.NoError(w, err)
	return g
}

func TestResolveAPeer(t *testing.T) {
	w := begin(t)
	if !w.hasDatagrams() {
		return
	}
	for _, host := range []string{ipv4, "[" + ipv6 + "]"} {
		server := w.listenPacket(host + ":7174")
		client, to, err := withInbox.Dial(w.ctx, host+":7174")
		w.own(client, err)
		w.sendTo(client, to, "ping")
		w.sendTo(server, w.hears(server, "ping"), "pong")
		w.hears(client, "pong")

		_, err = client.Resolve(w.ctx, host+":7175")
		assert.ErrorIs(t, err, cm.ErrRefused)
	}
}

func TestUnansweredResolvesHoldNoThread(t *testing.T) {
	w := begin(t)
	if !w.hasDatagrams() {
		return
	}
	const resolves = 100
	p, threads := w.listenPacket(ipv4+":0"), rig.Status(t, "Threads")
	var calls []*rig.Call
	for range resolves {
		// The request is lost on the VM's dummy link.
		calls = append(calls, rig.Go(t, func() error { _, err := p.Resolve(w.ctx, "192.0.2.98:7174"); return err }))
		time.Sleep(10 * time.Millisecond)
	}
	assert.Less(t, rig.Status(t, "Threads")-threads, resolves/2)
	w.close(p)
	for _, call := range calls {
		assert.ErrorIs(t, call.Wait(), ibverbs.ErrClosed)
	}
}

func TestUdaddy(t *testing.T) {
	udaddy, full := testenv.Tool(t, "udaddy"), strings.Repeat("u", datagramSize)
	t.Run("as server", func(t *testing.T) {
		w := begin(t)
		if !w.hasDatagrams() {
			return
		}
		server := w.serve(udaddy)
		client, to, err := withInbox.Dial(w.ctx, ipv4+":7174")
		w.own(client, err)
		for range datagrams {
			w.sendTo(client, to, full)
		}
		for range datagrams {
			text, _ := w.receive(client) // the start of its receive buffer
			assert.Equal(t, full[ibverbs.GRHSize:], text[ibverbs.GRHSize:])
		}
		assert.Contains(t, w.succeeds(server), "data transfers complete")
	})
	t.Run("as client", func(t *testing.T) {
		w := begin(t)
		if !w.hasDatagrams() {
			return
		}
		server := w.listenPacket(ipv4 + ":7174")
		client := w.start(udaddy, "-s", ipv4)
		for range datagrams {
			text, back := w.receive(server)
			assert.Len(t, text, datagramSize)
			w.sendTo(server, back, text)
		}
		assert.Contains(t, w.succeeds(client), "data transfers complete")
	})
}

func TestMulticast(t *testing.T) {
	if w := beginUnchecked(t); os.Getenv(freshVariable) == "" {
		if w.hasDatagrams() {
			w.rerunOnTwoDevices()
		}
		return
	}
	t.Run("members answer", membersAnswer)
	t.Run("a member that only sends", memberThatOnlySends)
	t.Run("mckey", withMckey)
	t.Run("IPv6 is refused", func(t *testing.T) {
		w := beginUnchecked(t)
		_, err := w.listenPacket(net.JoinHostPort(ipv6, "0")).Join(w.ctx, netip.MustParseAddr("ff0e::5"))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, "only IPv4 groups")
	})
}

func membersAnswer(t *testing.T) {
	w, group := beginUnchecked(t), netip.MustParseAddr("239.1.2.3")
	asker, members := w.listenPacket(plain+":0"), []*cm.PacketConn{w.listenPacket(jumbo + ":0"), w.listenPacket(jumbo + ":0")}
	for _, member := range members {
		w.joined(member.Join(w.ctx, group))
	}
	w.sendTo(asker, w.joined(asker.JoinSendOnly(w.ctx, group)).AH(), "who is there")
	for _, member := range members {
		w.sendTo(member, w.hears(member, "who is there"), "here")
		w.hears(asker, "here")
	}
}

// Each QP's next datagram shows that it missed those before.
func memberThatOnlySends(t *testing.T) {
	w, group := beginUnchecked(t), netip.MustParseAddr("239.1.2.4")
	sender, mute, leaver, member := w.listenPacket(plain+":0"), w.listenPacket(jumbo+":0"), w.listenPacket(jumbo+":0"), w.listenPacket(jumbo+":0")
	w.joined(mute.JoinSendOnly(w.ctx, group))
	w.joined(member.Join(w.ctx, group))
	w.close(w.joined(leaver.Join(w.ctx, group)))
	w.sendTo(sender, w.joined(sender.JoinSendOnly(w.ctx, group)).AH(), "to the group")
	w.hears(member, "to the group")
	for _, p := range []*cm.PacketConn{mute, leaver} {
		to, err := sender.Resolve(w.ctx, p.LocalAddr().String())
		require.NoError(t, err)
		w.sendTo(sender, to, "to you")
		w.hears(p, "to you")
	}
}

// Both directions run at once, since mckey pauses for 3 s after joining.
func withMckey(t *testing.T) {
	const in, out = "239.1.2.5", "239.1.2.6"
	w, mckey := beginUnchecked(t), testenv.Tool(t, "mckey")
	p := w.listenPacket(plain + ":0")
	w.joined(p.Join(w.ctx, netip.MustParseAddr(in)))
	to := w.joined(p.JoinSendOnly(w.ctx, netip.MustParseAddr(out))).AH()
	receiver := w.spawn(mckey, "-m", out, "-b", jumbo)
	// The sender destroys its QP without waiting for its sends, so some may never leave.
	for heard := 0; heard < datagrams; {
		require.Contains(t, w.succeeds(w.spawn(mckey, "-s", "-m", in, "-b", jumbo)), "data transfers complete")
		for ; heard < datagrams; heard++ {
			m, err := p.RecvRing().Next(w.briefly())
			if errors.Is(err, context.DeadlineExceeded) {
				break
			}
			require.NoError(t, err)
			assert.Len(t, m.Payload(), datagramSize)
			require.NoError(t, m.Release())
		}
	}

	// Nothing tells when the receiver has joined.
	received := make(chan error, 1)
	go func() { received <- receiver.Wait() }()
	for w.ctx.Err() == nil && len(received) == 0 {
		w.sendTo(p, to, "to mckey")
		time.Sleep(20 * time.Millisecond)
	}
	require.NoError(t, <-received, "%s", &receiver.stdout)
	assert.Contains(t, receiver.stdout.String(), "data transfers complete")
}
