//go:build linux && !nordma

package faults

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
)

func TestInfiniBandOnTheFirstActivePort(t *testing.T) {
	emulated.SetPorts(t, emulated.InfiniBand(0x11), emulated.InfiniBand(0x12))
	emulated.LinkDown(t)
	_, r := plug(t, fakeverbs.Config{})
	qp, peer := r.QP(ibverbs.QPConfig{}), r.QP(ibverbs.QPConfig{})
	byLID := peer.Endpoint()
	byLID.GID = netip.Addr{}
	require.NoError(t, qp.Connect(byLID, ibverbs.ConnectConfig{}))
	require.NoError(t, peer.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))

	assert.Equal(t, verbs.AHAttr{DLID: 0x12, PortNum: 2}, queryQP(t, qp).AHAttr)
	r.Recv(peer, ibverbs.Recv{})
	r.Do(qp, ibverbs.Send{})
}

func TestConnectGivesTheDeviceItsSettings(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	qp := r.QP(ibverbs.QPConfig{})
	peer := ibverbs.Endpoint{GID: netip.MustParseAddr("192.0.2.9"), QPN: 0x123456, PSN: 0xabcdef, MTU: verbs.IBV_MTU_512, MaxReads: 2}
	route := ibverbs.Route{ServiceLevel: 3, TrafficClass: 106, HopLimit: 9, FlowLabel: 0x12345}
	require.NoError(t, qp.Connect(peer, ibverbs.ConnectConfig{Route: route}))

	attr := queryQP(t, qp)
	grh := attr.AHAttr.GRH
	assert.Equal(t, route, ibverbs.Route{ServiceLevel: attr.AHAttr.SL, TrafficClass: grh.TrafficClass, HopLimit: grh.HopLimit, FlowLabel: grh.FlowLabel})
	assert.Equal(t, peer, ibverbs.Endpoint{
		GID: netip.AddrFrom16(grh.DGID.Raw()).Unmap(), QPN: attr.DestQPNum, PSN: attr.RQPSN, MTU: attr.PathMTU, MaxReads: attr.MaxRdAtomic,
	})
	assert.Equal(t, qp.Endpoint().PSN, attr.SQPSN)
	assert.NotZero(t, attr.Timeout, "0 waits for a dead peer for ever")
}
