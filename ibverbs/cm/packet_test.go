package cm_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

var (
	withInbox = cm.PacketConfig{RecvRing: cm.RingConfig{Count: 4, Size: ibverbs.GRHSize + 32}}
	group     = netip.MustParseAddr("239.1.2.3")
)

// withDatagrams runs a test on RoCE, and on InfiniBand where the first partition is of no use.
func withDatagrams(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("RoCE", func(t *testing.T) { onRoCE(t, test) })
	for name, subnet := range map[string]uint8{"InfiniBand": 0, "InfiniBand with a router": 1} {
		t.Run(name, func(t *testing.T) {
			like(t, func(w *world) {
				w.config.InfiniBand = &memdev.InfiniBand{Subnet: subnet, PKeys: []uint16{0x7fff, 0x8001}}
				w.server, w.client = w.add(nil), w.add(nil)
				test(w)
			}, "mlx5")
		})
	}
}

func (w *world) listenPacket(m machine, port uint16) *cm.PacketConn {
	w.Helper()
	p, err := withInbox.Listen(m.ctx, m.at(port))
	w.own(p, err)
	return p
}

func (w *world) sendTo(from *cm.PacketConn, to *ibverbs.AH, text string) {
	w.Helper()
	mr, err := from.PD().Register([]byte(text), 0)
	require.NoError(w, err)
	request, err := from.QP().StartSend(ibverbs.Send{Buffer: mr.Buffer(), To: to})
	require.NoError(w, err)
	_, err = request.Wait(w.Context())
	require.NoError(w, err)
}

// inbox returns the datagrams that have arrived.
func (w *world) inbox(p *cm.PacketConn) (texts []string) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Second)
	defer cancel()
	for {
		m, err := p.RecvRing().Next(ctx)
		if err != nil {
			require.ErrorIs(w, err, context.DeadlineExceeded)
			return texts
		}
		texts = append(texts, string(m.Data[ibverbs.GRHSize:]))
		require.NoError(w, m.Release())
	}
}

func (w *world) joined(g *cm.Group, err error) *cm.Group {
	w.Helper()
	require.NoError(w, err)
	return g
}

func TestDatagramsToAResolvedPeer(t *testing.T) {
	withDatagrams(t, func(w *world) {
		w.listenAt(w.server.at(7), cm.ListenConfig{}) // the ports are apart
		server := w.listenPacket(w.server, 7)
		client, to, err := withInbox.Dial(w.client.ctx, w.server.at(7))
		w.own(client, err)
		assert.Equal(w, w.client.Addr(), client.LocalAddr().Addr())
		assert.Same(w, client.QP().SendCQ(), client.CQ())
		w.sendTo(client, to, "ping")
		assert.Equal(w, []string{"ping"}, w.inbox(server))

		back, err := server.Resolve(w.Context(), client.LocalAddr().String())
		require.NoError(w, err)
		w.sendTo(server, back, "pong")
		assert.Equal(w, []string{"pong"}, w.inbox(client))
	})
}

func TestResolveFails(t *testing.T) {
	onRoCE(t, func(w *world) {
		w.listenAt(w.server.at(7), cm.ListenConfig{})
		client, broken := w.listenPacket(w.client, 0), w.listenPacket(w.server, 8)
		require.NoError(w, broken.QP().Close())
		for address, want := range map[string]error{
			w.server.at(7): cm.ErrRefused, w.server.at(8): cm.ErrRefused, "198.51.100.1:7": cm.ErrUnreachable, "[2001:db8::1]:7": cm.ErrUnreachable,
		} {
			_, err := client.Resolve(w.Context(), address)
			assert.ErrorIs(w, err, want, address)
			_, _, err = withInbox.Dial(w.client.ctx, address)
			assert.ErrorIs(w, err, want, address)
		}

		// The request is lost.
		w.client.Host().Intercept(func(verb memdev.Verb) error {
			w.server.SetReachable(verb != memdev.Connect)
			return nil
		})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		_, err := client.Resolve(ctx, w.server.at(7))
		assert.ErrorIs(w, err, context.DeadlineExceeded)
		resolved := start(func() error { _, err := client.Resolve(w.Context(), w.server.at(7)); return err })
		require.NoError(w, client.Close())
		assert.ErrorIs(w, resolved(), net.ErrClosed)
	})
}

func TestListenPacketFails(t *testing.T) {
	onBoth(t, func(w *world) {
		for _, address := range []string{":7", "127.0.0.1:7", w.client.at(7)} {
			_, err := cm.ListenPacket(w.server.ctx, address)
			assert.ErrorIs(w, err, ibverbs.ErrNoDevice, address)
		}
		for _, qp := range []ibverbs.QPConfig{{Type: verbs.IBV_QPT_RC}, {QKey: 1}, {Port: 1}} {
			_, err := (&cm.PacketConfig{QP: qp}).Listen(w.server.ctx, w.server.at(7))
			assert.ErrorIs(w, err, ibverbs.ErrInvalid)
		}
		want := errors.ErrUnsupported
		if !w.config.IWARP {
			want = syscall.EADDRINUSE
			w.listenPacket(w.server, 7)
		}
		_, err := cm.ListenPacket(w.server.ctx, w.server.at(7))
		assert.ErrorIs(w, err, want)
	})
}

func TestMulticast(t *testing.T) {
	withDatagrams(t, func(w *world) {
		sender, member, other := w.listenPacket(w.client, 0), w.listenPacket(w.server, 0), w.listenPacket(w.add(nil), 0)
		to := w.joined(sender.JoinSendOnly(w.Context(), group))
		first, second := w.joined(member.Join(w.Context(), group)), w.joined(member.Join(w.Context(), group))
		w.joined(other.Join(w.Context(), group))
		w.joined(other.Join(w.Context(), group.Next()))

		w.sendTo(sender, to.AH(), "to all")
		require.NoError(w, first.Close())
		w.sendTo(member, second.AH(), "from a member")
		require.NoError(w, second.Close())
		w.sendTo(sender, to.AH(), "one has left")
		assert.Empty(w, w.inbox(sender))
		assert.Equal(w, []string{"to all", "from a member"}, w.inbox(member))
		assert.Equal(w, []string{"to all", "from a member", "one has left"}, w.inbox(other))

		assert.NoError(w, to.Err())
		require.NoError(w, sender.Close())
		<-to.Done()
		assert.ErrorIs(w, to.Err(), net.ErrClosed)
		assert.NoError(w, to.Close())
		_, err := sender.Join(w.Context(), group)
		assert.ErrorIs(w, err, net.ErrClosed)
	})
}

func TestJoinFails(t *testing.T) {
	onRoCE(t, func(w *world) {
		p := w.listenPacket(w.client, 0)
		for _, address := range []netip.Addr{{}, w.server.Addr(), netip.MustParseAddr("ff05::1")} {
			_, err := p.Join(w.Context(), address)
			assert.ErrorIs(w, err, ibverbs.ErrInvalid, address)
		}
		for _, verb := range []memdev.Verb{memdev.CreateID, memdev.BindAddr, memdev.JoinMulticast, memdev.CreateAH, memdev.AttachMcast} {
			failing(w.client.Host(), verb, 1, syscall.ENOMEM)
			failing(w.client, verb, 1, syscall.ENOMEM)
			_, err := p.Join(w.Context(), group)
			assert.ErrorIs(w, err, syscall.ENOMEM, verb)
		}
		w.client.SetLink(false)
		_, err := p.Join(w.Context(), group)
		assert.ErrorIs(w, err, cm.ErrUnreachable)
	})
}

func TestDeviceRemovedFromAPacketConn(t *testing.T) {
	onRoCE(t, func(w *world) {
		p := w.listenPacket(w.client, 0)
		g := w.joined(p.Join(w.Context(), group))
		w.client.Withdraw()
		synctest.Wait()
		_, err := p.RecvRing().Next(w.Context())
		assert.ErrorIs(w, err, cm.ErrDeviceRemoved)
		assert.ErrorIs(w, p.QP().Err(), cm.ErrDeviceRemoved)
		assert.ErrorIs(w, g.Err(), cm.ErrDeviceRemoved)
	})
}
