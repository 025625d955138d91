//go:build linux

package cm

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
)

func TestListenErrors(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	_, err := cm.Listen(w.ctx, listener.Addr().String())
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
	_, err = cm.Listen(w.ctx, "192.0.2.77:0")
	assert.ErrorIs(t, err, ibverbs.ErrNoDevice)
	assert.ErrorContains(t, err, "listen rdma 192.0.2.77:0: ")

	_, err = listener.Accept(w.briefly())
	var timeout net.Error
	require.ErrorAs(t, err, &timeout)
	assert.True(t, timeout.Timeout())

	// The port is free again while its connections live on.
	w.pair(listener, cm.Dialer{}, listener.Addr().String())
	w.close(listener)
	w.own(cm.Listen(w.ctx, listener.Addr().String()))
}

func TestPortInUse(t *testing.T) {
	w := begin(t)
	const port = ":7471"
	for _, hosts := range [][2]string{{ipv4, ipv4}, {"", ipv4}, {ipv4, ""}, {"", ""}, {"0.0.0.0", ""}, {"", "[" + ipv6 + "]"}} {
		listener, err := cm.Listen(w.ctx, hosts[0]+port)
		w.own(listener, err)
		client, server := w.pair(listener, cm.Dialer{}, ipv4+port)
		_, err = cm.Listen(w.ctx, hosts[1]+port)
		assert.ErrorIs(t, err, syscall.EADDRINUSE, hosts)
		assert.ErrorContains(t, err, "rdma resource show cm_id")

		// The next round takes the port beside connections that live or have just ended.
		w.close(listener)
		w.carries(client, server)
		if hosts[0] == "" {
			w.close(server)
		}
	}
}

func TestDialFromAPortInUse(t *testing.T) {
	w := begin(t)
	for _, host := range []string{ipv4, ""} {
		listener := w.listen(host)
		dialer := cm.Dialer{LocalAddr: netip.MustParseAddrPort(dialAddress(ipv4, listener))}
		_, err := dialer.Dial(w.ctx, ipv4+":7472")
		assert.ErrorIs(t, err, syscall.EADDRINUSE)
		assert.NotErrorIs(t, err, cm.ErrUnreachable)
	}
}

// The kernel picks RDMA's free ports without asking TCP.
func TestPortsThatTCPHolds(t *testing.T) {
	w := begin(t)
	const setting, first, ports = "/proc/sys/net/ipv4/ip_local_port_range", 21000, 64
	before, err := os.ReadFile(setting)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(setting, fmt.Appendf(nil, "%d %d", first, first+ports-1), 0))
	defer func() { assert.NoError(t, os.WriteFile(setting, before, 0)) }()
	for port := first; port < first+ports; port += 2 {
		w.own(net.Listen("tcp", fmt.Sprintf(":%d", port)))
	}
	for _, host := range []string{ipv4, "", ipv4, "", ipv4, ""} {
		listener := w.listen(host)
		w.pair(listener, cm.Dialer{}, dialAddress(ipv4, listener))
	}
}

// No device has a loopback address, so it stands for one of the host's own.
func TestLoopback(t *testing.T) {
	w := begin(t)
	for _, c := range [][2]string{{"127.0.0.1", "127.0.0.1"}, {"localhost", "localhost"}, {"::1", "::1"}, {"", "127.0.1.1"}, {"", "0.0.0.0"}, {"", "::1"}} {
		listener := w.listen(c[0])
		w.carries(w.pair(listener, cm.Dialer{}, dialAddress(c[1], listener)))
	}
}

func loopbackListenerRefusesOtherAddresses(t *testing.T) {
	w := beginUnchecked(t)
	for _, host := range []string{"127.0.0.1", "localhost"} {
		listener := w.listen(host)
		accept := rig.Go(t, func() error { _, err := listener.Accept(w.ctx); return err })
		dialer := from(plain)
		_, err := dialer.Dial(w.ctx, dialAddress(jumbo, listener))
		assert.ErrorIs(t, err, cm.ErrRefused, host)
		assert.ErrorContains(t, err, "loopback", host)
		w.close(listener)
		assert.ErrorIs(t, accept.Wait(), net.ErrClosed)
	}
}

// Debian gives a host's own name the address 127.0.1.1.
func TestHostName(t *testing.T) {
	w := beginUnchecked(t)
	if os.Getenv(freshVariable) == "" { // a process remembers the file
		w.run("ip address add 203.0.113.9/32 dev lo")
		defer w.run("ip address delete 203.0.113.9/32 dev lo")
		hosts := filepath.Join(t.TempDir(), "hosts")
		require.NoError(t, os.WriteFile(hosts, []byte(`127.0.0.1 localhost
203.0.113.9 no-device.test
192.0.2.1 no-device.test
127.0.1.1 both.test
192.0.2.1 both.test
127.0.1.1 debian.test
2001:db8::1 dual.test
192.0.2.1 dual.test
`), 0o644))
		require.NoError(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
		defer func() { assert.NoError(t, syscall.Unmount("/etc/hosts", 0)) }()
		w.rerun(t.Name())
		return
	}
	for name, bound := range map[string]string{"no-device.test": ipv4, "both.test": ipv4, "debian.test": "127.0.1.1"} {
		listener := w.listen(name)
		assert.Equal(t, bound, listener.Addr().Addr().String())
		w.carries(w.pair(listener, cm.Dialer{}, dialAddress(name, listener)))
	}
	// Whichever address comes first, one of these listeners is not on it.
	for _, host := range []string{"0.0.0.0", ipv6} {
		listener := w.listen(host)
		for _, name := range []string{"dual.test", ""} {
			w.carries(w.pair(listener, cm.Dialer{}, dialAddress(name, listener)))
		}
	}
}

func TestRejection(t *testing.T) {
	w := begin(t)
	reason := strings.Repeat("r", 148)
	for name, c := range map[string]struct {
		answer func(*cm.Listener, *cm.Request)
		reason string
	}{
		"with a reason": {func(_ *cm.Listener, request *cm.Request) {
			assert.ErrorIs(t, request.Reject([]byte(reason+"!")), ibverbs.ErrInvalid)
			assert.NoError(t, request.Reject([]byte(reason)))
		}, reason},
		"by closing the connection": {func(_ *cm.Listener, request *cm.Request) {
			w.close(w.open(request, cm.Config{}))
		}, ""},
		"by closing the listener": {func(listener *cm.Listener, request *cm.Request) {
			w.close(listener)
			_, err := request.Open(cm.Config{})
			assert.ErrorIs(t, err, net.ErrClosed)
		}, ""},
		"by failing to open": {func(_ *cm.Listener, request *cm.Request) {
			_, err := request.Open(cm.Config{QP: ibverbs.QPConfig{SendDepth: 1 << 30}})
			assert.Error(t, err)
		}, ""},
	} {
		listener := w.listen(ipv4)
		client := w.resolve(listener, cm.Config{})
		w.postRecv(client, rig.Recvs(1, 2)...)
		dial := w.establish(client, "")
		c.answer(listener, w.next(listener))

		var rejection *cm.RejectError
		require.ErrorAs(t, dial.Wait(), &rejection, name)
		assert.Equal(t, 28, rejection.Code, name)
		assert.Equal(t, c.reason, strings.TrimRight(string(rejection.Reason), "\x00"), name)
		w.flushed(client, 1, 2)
	}
}

func TestBacklog(t *testing.T) {
	w := begin(t)
	listener, err := (&cm.ListenConfig{Backlog: 1}).Listen(w.ctx, ipv4+":0")
	w.own(listener, err)
	dial := w.establish(w.resolve(listener, cm.Config{}), "")
	request := w.next(listener)

	_, err = cm.Dial(w.ctx, listener.Addr().String())
	assert.ErrorContains(t, err, `connection rejected: "not accepting connections"`)

	require.NoError(t, w.open(request, cm.Config{}).Establish(w.ctx, nil))
	require.NoError(t, dial.Wait())
	w.pair(listener, cm.Dialer{}, listener.Addr().String())
}

func TestStalledPeer(t *testing.T) {
	if !overTCP(t) {
		t.Run("delays no other", stalledPeerDelaysNoOther)
		t.Run("does not delay Close", stalledPeerDoesNotDelayClose)
		return
	}
	// This peer never starts its handshake.
	w := begin(t)
	listener := w.listen(ipv4)
	w.own(net.Dial("tcp", listener.Addr().String()))
	w.pair(listener, cm.Dialer{}, listener.Addr().String())
	w.close(listener)
}

func stalledPeerDelaysNoOther(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	ctx, cancel := context.WithCancel(w.ctx)
	accept := rig.Go(t, func() error { _, err := listener.Accept(ctx); return err })
	stalled := w.stall(listener)
	cancel()
	require.ErrorIs(t, accept.Wait(), context.Canceled)
	client, server := w.pair(listener, cm.Dialer{}, listener.Addr().String())
	w.say(client, server, "past the stalled peer")

	// Its handshake outlasted that Accept, and is kept for the next.
	require.NoError(t, rdmacm.Establish(stalled))
	late, err := listener.Accept(w.ctx)
	w.own(late, err)
	port, err := rdmacm.GetSrcPort(stalled)
	require.NoError(t, err)
	assert.Equal(t, port.Host(), late.RemoteAddr().Port())
}

func stalledPeerDoesNotDelayClose(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	accept := rig.Go(t, func() error { _, err := listener.Accept(w.ctx); return err })
	w.stall(listener)
	w.close(listener)
	assert.ErrorIs(t, accept.Wait(), net.ErrClosed)
}

// stall dials with librdmacm itself, and returns with the handshake's last
// message unsent.
func (w world) stall(listener *cm.Listener) *rdmacm.CMID {
	w.Helper()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(w, err)
	info, err := rdmacm.GetAddrInfo(ipv4, port, &rdmacm.AddrInfo{AIPortSpace: rdmacm.RDMA_PS_TCP, AIFlags: rdmacm.RAI_NUMERICHOST})
	require.NoError(w, err)
	id, err := rdmacm.CreateID(nil, 0, rdmacm.RDMA_PS_TCP)
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, rdmacm.DestroyID(id)) })
	require.NoError(w, rdmacm.ResolveAddr(id, nil, info.AIDstAddr, 5000))
	require.NoError(w, rdmacm.FreeAddrInfo(info))
	require.NoError(w, rdmacm.ResolveRoute(id, 5000))
	require.NoError(w, rdmacm.Connect(id, &rdmacm.ConnParam{QPNum: 0xabcde}))
	return id
}
