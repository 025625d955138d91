//go:build linux

package rdmanet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/streamtest"
)

func TestAProgramThatClosesAndExitsLosesNothing(t *testing.T) {
	w := begin(t)
	listener := w.Listen(rdmanet.ListenConfig{})
	config, _ := streamtest.TLS()
	for _, kind := range []string{"plain", "tls"} {
		peer := w.startRole("farewell", listener.Addr().String(), kind)
		var conn net.Conn = w.Accept(listener)
		if kind == "tls" {
			conn = tls.Server(conn, config)
		}
		// The last part is read only when the peer has gone.
		data := streamtest.Pattern(farewellSize)
		early := len(data) - 40_000
		w.Expect(conn, data[:early])
		peer.succeeds()
		w.ExpectAll(conn, data[early:])
	}
}

// fill dials a confined server until it is refused, and checks that the others go on.
func (w world) fill(resource string, limit int, remedy string) (served int) {
	nodes, err := filepath.Glob("/dev/infiniband/*")
	require.NoError(w, err)
	for _, node := range nodes {
		require.NoError(w, os.Chmod(node, 0o666)) // as udev does
	}
	w.Client = w.Context() // a busy machine takes minutes
	address := fmt.Sprintf("%s:%d", host, w.startRole("confined", resource, fmt.Sprint(limit)).number())
	var conns []net.Conn
	for {
		conn, err := rdmanet.Dial(w.Client, address)
		if err != nil {
			w.ExpectError(err, "dial", syscall.ECONNREFUSED, cm.ErrPeerShortage)
			require.ErrorContains(w, err, remedy)
			break
		}
		w.Cleanup(func() { _ = conn.Close() })
		conns = append(conns, conn)
		require.Less(w, len(conns), 1000, "the limit has no effect")
	}
	// All have data on its way at once, and each its own.
	data := func(i int) []byte { return streamtest.Pattern(9000 + i) }
	for i, conn := range conns {
		_, err := conn.Write(data(i))
		require.NoError(w, err)
	}
	for i, conn := range conns {
		w.Expect(conn, data(i))
	}

	require.NoError(w, conns[0].Close())
	w.eventually("room for another", func() bool {
		conn, err := rdmanet.Dial(w.Client, address)
		if err == nil {
			defer conn.Close()
			w.Say(conn, conn, "hello")
		}
		return err == nil
	})
	w.Logf("%d connections with %s at %d", len(conns), resource, limit)
	return len(conns)
}

func TestTheUsualLockedMemoryServes200(t *testing.T) {
	assert.GreaterOrEqual(t, beginUnchecked(t).fill("memlock", 8<<20, "ulimit -l"), 200)
}

func TestAListenerSurvivesALackOfDescriptors(t *testing.T) {
	beginUnchecked(t).fill("nofile", 40, "ulimit -n")
}

func TestOneServerForRDMAAndTCP(t *testing.T) {
	w := begin(t)
	config := rdmanet.ListenConfig{TCPFallback: true}
	var listeners []net.Listener
	if onSiw() {
		_, err := config.Listen(w.Server, host+":0")
		w.ExpectError(err, "listen", syscall.EADDRINUSE)
		require.ErrorContains(t, err, "on another with net.Listen")
		listeners = []net.Listener{w.Listen(rdmanet.ListenConfig{}), w.listenTCP()}
	} else {
		both := w.Listen(config)
		listeners = []net.Listener{both, both}
	}
	type key struct{}
	server := &http.Server{
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, key{}, rdmanet.IsRDMA(c))
		},
		Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) { fmt.Fprint(out, r.Context().Value(key{})) }),
	}
	defer server.Close()
	for _, listener := range listeners {
		go func() { _ = server.Serve(listener) }()
	}
	for i, dial := range []func(context.Context, string, string) (net.Conn, error){new(rdmanet.Dialer).DialContext, new(net.Dialer).DialContext} {
		client := http.Client{Transport: &http.Transport{DialContext: dial}}
		defer client.CloseIdleConnections()
		response, err := client.Get("http://" + listeners[i].Addr().String())
		require.NoError(t, err)
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, fmt.Sprint(i == 0), string(answer))
	}
}

func (w world) listenTCP() net.Listener {
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(w, err)
	w.Cleanup(func() { _ = listener.Close() })
	return listener
}

// The first that the service sees is the client's data, and no iWARP handshake.
func TestFallbackToAServiceWithOnlyTCP(t *testing.T) {
	w := begin(t)
	listener := w.listenTCP()
	start := time.Now()
	client, err := (&rdmanet.Dialer{TCPFallback: true}).Dial(w.Client, listener.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	t.Log("connected after", time.Since(start))
	assert.False(t, rdmanet.IsRDMA(client))
	server, err := listener.Accept()
	require.NoError(t, err)
	defer server.Close()
	w.Say(client, server, "hello")
}

// Package net would take each name's first address, which other hosts lack or this one does.
func TestFallbackListensOnOneAddressOfAName(t *testing.T) {
	w := begin(t)
	hosts := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(hosts, []byte("127.0.1.1 own.test\n192.0.2.99 moved.test\n192.0.2.1 own.test moved.test\n"), 0o644))
	require.NoError(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
	defer func() { assert.NoError(t, syscall.Unmount("/etc/hosts", 0)) }()
	w.eventually("the resolver to read the file again", func() bool {
		_, err := net.DefaultResolver.LookupHost(w.Client, "own.test")
		return err == nil
	})
	for _, name := range []string{"own.test", "moved.test", "0.0.0.0"} {
		listener, err := (&rdmanet.ListenConfig{TCPFallback: true}).Listen(w.Server, name+":0")
		if onSiw() {
			w.ExpectError(err, "listen", syscall.EADDRINUSE)
			continue
		}
		require.NoError(t, err)
		for _, address := range []string{listener.Addr().String(), fmt.Sprint(host, ":", port(listener))} {
			for _, dial := range []func(context.Context, string, string) (net.Conn, error){new(rdmanet.Dialer).DialContext, new(net.Dialer).DialContext} {
				client, err := dial(w.Client, "tcp", address)
				require.NoError(t, err, name)
				server, err := listener.Accept()
				require.NoError(t, err)
				w.Say(client, server, "hello")
				require.NoError(t, errors.Join(client.Close(), server.Close()))
			}
		}
		require.NoError(t, listener.Close())
	}
}
