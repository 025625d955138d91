//go:build linux && !nordma

package mlx5

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rig"
)

// write connects two QPs, each to the address that edit makes of the other's, and returns how a write ends.
func write(r *rig.Rig, from, to ibverbs.QPConfig, edit func(*ibverbs.Endpoint)) verbs.WCStatus {
	r.T.Helper()
	a, b := r.QP(from), r.QP(to)
	for qp, peer := range map[*ibverbs.QP]ibverbs.Endpoint{a: b.Endpoint(), b: a.Endpoint()} {
		if edit != nil {
			edit(&peer)
		}
		require.NoError(r.T, qp.Connect(peer, ibverbs.ConnectConfig{Timeout: 100 * time.Microsecond}))
	}
	return r.Try(a, ibverbs.Send{Op: ibverbs.OpWrite}).Status()
}

var first, second = ibverbs.QPConfig{Port: 1}, ibverbs.QPConfig{Port: 2}

func openPorts(t *testing.T, ports ...emulated.Port) *rig.Rig {
	emulated.SetPorts(t, ports...)
	return rig.Open(t, emulated.Device(t))
}

func TestALIDAloneFindsAPort(t *testing.T) {
	r := openPorts(t, emulated.InfiniBand(0x11), emulated.InfiniBand(0x12))
	assert.Equal(t, verbs.IBV_WC_SUCCESS, write(r, first, second, func(e *ibverbs.Endpoint) { e.GID = netip.Addr{} }))
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, write(r, first, second, func(e *ibverbs.Endpoint) { e.LID += 2 }))

	port, err := r.Device.Port(1)
	require.NoError(t, err)
	assert.Len(t, port.GIDs, 1, "a slot with a prefix and no GUID is empty")
}

func TestADatagramIsAnsweredByItsLID(t *testing.T) {
	for _, path := range []ibverbs.CallPath{ibverbs.PathAuto, ibverbs.PathNative} {
		emulated.SetPorts(t, emulated.InfiniBand(0x11), emulated.InfiniBand(0x12))
		r := rig.Open(t, emulated.Device(t), ibverbs.WithCallPath(path))
		client, server := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, Port: 1}), r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, Port: 2})
		inbox := r.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite)
		r.Recv(server, ibverbs.Recv{Buffer: inbox.Buffer()})
		r.Recv(client, ibverbs.Recv{Buffer: r.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite).Buffer()})
		r.Do(client, ibverbs.Send{To: r.DatagramEnd(client, server.Endpoint()).To})
		got := r.Succeed(server.RecvCQ(), 1)[0]
		require.False(t, got.HasGRH())
		back, err := server.CreateReplyAH(got, inbox.Bytes())
		require.NoError(t, err)
		r.Do(server, ibverbs.Send{To: back})
		r.Succeed(client.RecvCQ(), 1)
	}
}

func TestTheDefaultPartitionIsOneOfFullMembership(t *testing.T) {
	a, b := emulated.InfiniBand(0x11), emulated.InfiniBand(0x12)
	a.PKeys, b.PKeys = []uint16{0x7fff, 0x8001, 0x0002}, []uint16{0x7fff, 0x0002, 0x8001}
	r := openPorts(t, a, b)
	assert.Equal(t, verbs.IBV_WC_SUCCESS, write(r, first, second, nil))
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, write(r, first, ibverbs.QPConfig{Port: 2, PKeyIndex: 1}, nil), "two partitions")
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR,
		write(r, ibverbs.QPConfig{Port: 1, PKeyIndex: 2}, ibverbs.QPConfig{Port: 2, PKeyIndex: 1}, nil), "two limited members")
}

func inSubnet(lid uint16, gids ...string) emulated.Port {
	port := emulated.InfiniBand(lid)
	port.GIDs = nil
	for _, gid := range gids {
		port.GIDs = append(port.GIDs, emulated.GID{Addr: netip.MustParseAddr(gid)})
	}
	return port
}

func TestAnotherSubnetIsReachedThroughARouter(t *testing.T) {
	r := openPorts(t, inSubnet(0x11, "fec0:0:0:1::1"), inSubnet(0x11, "fec0:0:0:2::2"))
	assert.Equal(t, verbs.IBV_WC_SUCCESS, write(r, first, second, func(e *ibverbs.Endpoint) { e.LID = emulated.RouterLID }))
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, write(r, first, second, nil), "its own LID means nothing here")
}

func TestAnotherSubnetIsReachedByItsFloatingLID(t *testing.T) {
	r := openPorts(t, inSubnet(0x11, "fec0:0:0:1::1", "fec0:0:a001:1::1"), inSubnet(0x11, "fec0:0:0:2::2", "fec0:0:a002:2::2"))
	assert.Equal(t, verbs.IBV_WC_SUCCESS, write(r, first, second, nil))
}

func TestNewQPsFollowTheSubnetManager(t *testing.T) {
	port, other := emulated.InfiniBand(0x11), emulated.InfiniBand(0x12)
	port.LID, port.SMLID, other.PKeys = 0, 0, []uint16{0x8002}
	r := openPorts(t, port, other)
	assert.EqualValues(t, 0x12, r.QP(ibverbs.QPConfig{}).Endpoint().LID, "the first port has no LID yet")

	change := func(want ...verbs.EventType) {
		t.Helper()
		emulated.SetPorts(t, port, other)
		for _, kind := range want {
			require.Equal(t, ibverbs.Event{Type: kind, Port: 1}, r.Event())
		}
	}
	port.LID, port.SMLID = 0x21, 1
	change(verbs.IBV_EVENT_LID_CHANGE, verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER, verbs.IBV_EVENT_PORT_ACTIVE)
	assert.EqualValues(t, 0x21, r.QP(ibverbs.QPConfig{}).Endpoint().LID)
	assert.Equal(t, verbs.IBV_WC_RETRY_EXC_ERR, write(r, first, second, nil))

	port.PKeys = []uint16{0x7fff, 0x8002}
	change(verbs.IBV_EVENT_PKEY_CHANGE)
	qp, _ := r.Pair(first, second)
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite})

	port.SMLID = 2
	change(verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER)
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite})

	port.LID = 0x31
	change(verbs.IBV_EVENT_LID_CHANGE)
	assert.Equal(t, verbs.IBV_WC_SUCCESS, write(r, first, second, nil))

	port.GIDs = inSubnet(0, "fec0:0:0:9:200::11").GIDs
	change(verbs.IBV_EVENT_GID_CHANGE)
	assert.Equal(t, port.GIDs[0].Addr, r.QP(first).Endpoint().GID)
	assert.NoError(t, qp.Err(), "a new prefix ends no QP")
}
