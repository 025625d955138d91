//go:build linux

package cm

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
)

// The addresses of two more devices, "jumbo" and "plain", whose MTUs differ.
const jumbo, plain = "198.51.100.1", "198.51.100.2"

// These run in a new process, since librdmacm keeps devices open.
func TestBetweenTwoDevices(t *testing.T) {
	if os.Getenv(freshVariable) != "" {
		t.Run("unequal MTUs", unequalMTUs)
		t.Run("dial from the device of the PD", dialFromTheDeviceOfThePD)
		t.Run("a loopback listener refuses other addresses", loopbackListenerRefusesOtherAddresses)
		t.Run("keepalive finds a vanished peer", keepAliveFindsAVanishedPeer)
		return
	}
	beginUnchecked(t).rerunOnTwoDevices()
}

// rerunOnTwoDevices runs the test in a new process, with two more devices at the ends of a cable.
func (w world) rerunOnTwoDevices() {
	require.NoError(w, os.WriteFile("/proc/sys/net/ipv4/conf/all/accept_local", []byte("1"), 0))
	w.run("ip link add jumbo mtu 9000 type veth peer name plain mtu 1500")
	defer w.run("ip link delete jumbo")
	for name, address := range map[string]string{"jumbo": jumbo, "plain": plain} {
		w.run("ip address add " + address + "/24 dev " + name)
		w.run("ip link set " + name + " up")
		w.addDevice(name, name)
		defer w.run("rdma link delete " + name)
	}
	w.rerun(w.Name())
}

func from(host string) cm.Dialer {
	return cm.Dialer{LocalAddr: netip.AddrPortFrom(netip.MustParseAddr(host), 0)}
}

// do waits for one request.
func (w world) do(conn *cm.Conn, send ibverbs.Send) error {
	request, err := conn.QP().StartSend(send)
	if err == nil {
		_, err = request.Wait(w.ctx)
	}
	return err
}

// carries writes many packets to the peer, and reads them back.
func (w world) carries(conn, peer *cm.Conn) {
	w.Helper()
	const size = 64 << 10
	out, back, target := w.alloc(conn, size), w.alloc(conn, size), w.alloc(peer, size)
	copy(out.Bytes(), bytes.Repeat([]byte("thirteen long"), size/13))
	require.NoError(w, w.do(conn, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: out.Buffer(), Remote: target.Remote()}))
	require.NoError(w, w.do(conn, ibverbs.Send{Op: ibverbs.OpRead, Buffer: back.Buffer(), Remote: target.Remote()}))
	assert.True(w, bytes.Equal(out.Bytes(), back.Bytes()))
}

func unequalMTUs(t *testing.T) {
	w := beginUnchecked(t)
	large, small := w.listen(jumbo), w.listen(plain)
	w.carries(w.pair(large, from(plain), large.Addr().String()))
	if overTCP(t) {
		w.carries(w.pair(small, from(jumbo), small.Addr().String()))
		return
	}
	dialer := from(jumbo)
	_, err := dialer.Dial(w.ctx, small.Addr().String())
	assert.ErrorIs(t, err, cm.ErrPathMTU)
	assert.ErrorContains(t, err, "4096 bytes, and this port takes 1024")
}

func TestMTULoweredDuringADial(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	client := w.resolve(listener, cm.Config{})
	w.run("ip link set net0 mtu 1500")
	defer w.run("ip link set net0 mtu 9000")
	dial := w.establish(client, "")
	if !overTCP(t) {
		assert.ErrorIs(t, dial.Wait(), cm.ErrPathMTU)
		w.carries(w.pair(listener, cm.Dialer{}, listener.Addr().String()))
		return
	}
	server, err := listener.Accept(w.ctx)
	w.own(server, err)
	require.NoError(t, dial.Wait())
	w.carries(client, server)
}

func dialFromTheDeviceOfThePD(t *testing.T) {
	w := beginUnchecked(t)
	device, err := ibverbs.Open("plain")
	w.own(device, err)
	pd, err := device.AllocPD()
	require.NoError(t, err)
	listener := w.listen(jumbo)
	routed, _ := w.pair(listener, cm.Dialer{}, listener.Addr().String())
	require.Equal(t, "jumbo", routed.PD().Device().Name())

	client, server := w.pair(listener, cm.Dialer{Config: cm.Config{PD: pd}}, listener.Addr().String())
	assert.Equal(t, plain, client.LocalAddr().Addr().String())
	w.carries(client, server)
}

// endpoint makes a librdmacm identifier with a queue pair of its own.
func (w world) endpoint(port uint16, flags rdmacm.AddrInfoFlags) *rdmacm.CMID {
	w.Helper()
	info, err := rdmacm.GetAddrInfo(ipv4, strconv.Itoa(int(port)), &rdmacm.AddrInfo{AIQPType: verbs.IBV_QPT_RC, AIPortSpace: rdmacm.RDMA_PS_TCP, AIFlags: flags})
	require.NoError(w, err)
	defer func() { assert.NoError(w, rdmacm.FreeAddrInfo(info)) }()
	id, err := rdmacm.CreateEP(info, nil, &verbs.QPInitAttr{QPType: verbs.IBV_QPT_RC, Cap: verbs.QPCap{MaxSendWR: 4, MaxRecvWR: 4, MaxSendSGE: 1, MaxRecvSGE: 1}})
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, rdmacm.DestroyEP(id)) })
	return id
}

// refusesReads expects a connection that writes, and refuses to read.
func (w world) refusesReads(conn *cm.Conn) {
	w.Helper()
	read := ibverbs.Send{Op: ibverbs.OpRead, Buffer: w.alloc(conn, 8).Buffer(), Remote: ibverbs.Remote{Len: 8}}
	assert.ErrorIs(w, w.do(conn, read), errors.ErrUnsupported)
	assert.NoError(w, w.do(conn, ibverbs.Send{Op: ibverbs.OpWrite}))
	assert.NoError(w, conn.Err())
}

func TestDiallerServesNoReads(t *testing.T) {
	w := begin(t)
	listener := w.listen(ipv4)
	id := w.endpoint(listener.Addr().Port(), 0)
	dial := rig.Go(t, func() error { return rdmacm.Connect(id, &rdmacm.ConnParam{RetryCount: 6}) })
	server, err := listener.Accept(w.ctx)
	w.own(server, err)
	require.NoError(t, dial.Wait())
	w.refusesReads(server)
}

func TestListenerServesNoReads(t *testing.T) {
	const port = 7400
	w := begin(t)
	listener := w.endpoint(port, rdmacm.RAI_PASSIVE)
	require.NoError(t, rdmacm.Listen(listener, 1))
	accept := rig.Go(t, func() error {
		id, err := rdmacm.GetRequest(listener)
		if err != nil {
			return err
		}
		t.Cleanup(func() { assert.NoError(t, rdmacm.DestroyEP(id)) })
		return rdmacm.Accept(id, &rdmacm.ConnParam{InitiatorDepth: 1})
	})
	client, err := cm.Dial(w.ctx, fmt.Sprintf("%s:%d", ipv4, port))
	w.own(client, err)
	require.NoError(t, accept.Wait())
	// siw raises the listener's limit to the dialler's, and then serves the reads.
	if err := w.do(client, ibverbs.Send{Op: ibverbs.OpRead}); !overTCP(t) || err != nil {
		w.refusesReads(client)
	}
}
