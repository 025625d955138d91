//go:build linux

package raw

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/testenv"
)

func endpoint(t *testing.T, flags rdmacm.AddrInfoFlags) *rdmacm.CMID {
	hints := rdmacm.AddrInfo{AIFlags: flags, AIPortSpace: rdmacm.RDMA_PS_TCP}
	info := own(t, rdmacm.FreeAddrInfo)(rdmacm.GetAddrInfo("192.0.2.1", "7471", &hints))
	return own(t, rdmacm.DestroyEP)(rdmacm.CreateEP(info, nil, &verbs.QPInitAttr{Cap: capacity, SQSigAll: 1}))
}

func registered(t *testing.T, id *rdmacm.CMID, register func(*rdmacm.CMID, []byte) (*verbs.MR, error)) region {
	data := make([]byte, 1000)
	_, _ = rand.Read(data)
	t.Cleanup(func() { runtime.KeepAlive(data) })
	return region{own(t, rdmacm.DeregMR)(register(id, data)), data}
}

func TestConnectionManagerInlines(t *testing.T) {
	testenv.Device(t)
	listener := endpoint(t, rdmacm.RAI_PASSIVE)
	require.NoError(t, rdmacm.Listen(listener, 1))
	client := endpoint(t, 0)
	connected := make(chan error, 1)
	go func() { connected <- rdmacm.Connect(client, nil) }()
	server := own(t, rdmacm.DestroyEP)(rdmacm.GetRequest(listener))
	require.NoError(t, rdmacm.Accept(server, nil))
	require.NoError(t, <-connected)

	expect := func(get func(*rdmacm.CMID, *verbs.WC) (int, error), id *rdmacm.CMID, context ffi.UserData) {
		t.Helper()
		var wc verbs.WC
		n, err := get(id, &wc)
		require.NoError(t, err)
		require.Equal(t, 1, n)
		require.Equal(t, verbs.IBV_WC_SUCCESS, wc.Status)
		require.EqualValues(t, context, wc.WRID)
	}
	local, inbox := registered(t, client, rdmacm.RegMsgs), registered(t, server, rdmacm.RegMsgs)
	readable, writable := registered(t, server, rdmacm.RegRead), registered(t, server, rdmacm.RegWrite)

	require.NoError(t, rdmacm.PostRecv(server, 1, inbox.bytes, inbox.MR))
	require.NoError(t, rdmacm.PostSend(client, 2, local.bytes, local.MR, 0))
	expect(rdmacm.GetRecvComp, server, 1)
	expect(rdmacm.GetSendComp, client, 2)
	assert.Equal(t, local.bytes, inbox.bytes)

	require.NoError(t, rdmacm.PostRead(client, 3, local.bytes, local.MR, 0, readable.address(0), readable.RKey))
	expect(rdmacm.GetSendComp, client, 3)
	require.NoError(t, rdmacm.PostWritev(client, 4, local.all(), 0, writable.address(0), writable.RKey))
	expect(rdmacm.GetSendComp, client, 4)
	assert.Equal(t, readable.bytes, writable.bytes)

	// The sender retries this until a receive is posted, which the
	// goroutine does only once GetSendComp has armed the CQ and sleeps on it.
	require.NoError(t, rdmacm.PostSend(client, 5, local.bytes, local.MR, 0))
	posted := make(chan error, 1)
	go func() {
		assert.True(t, awaitRead(client.SendCQChannel.FD), "GetSendComp never slept")
		posted <- rdmacm.PostRecvv(server, 6, inbox.all())
	}()
	expect(rdmacm.GetSendComp, client, 5)
	require.NoError(t, <-posted)
	expect(rdmacm.GetRecvComp, server, 6)
	assert.Equal(t, readable.bytes, inbox.bytes)

	err := rdmacm.PostRecvv(server, 7, make([]verbs.SGE, 64))
	assert.ErrorIs(t, err, syscall.EINVAL)
}

// awaitRead waits until a thread of this process is blocked reading fd.
func awaitRead(fd int32) bool {
	want := fmt.Appendf(nil, "%d %#x ", syscall.SYS_READ, fd)
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		threads, _ := filepath.Glob("/proc/self/task/*/syscall")
		for _, thread := range threads {
			if call, _ := os.ReadFile(thread); bytes.HasPrefix(call, want) {
				return true
			}
		}
	}
	return false
}
