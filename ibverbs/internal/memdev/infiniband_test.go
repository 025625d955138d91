package memdev

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

func onInfiniBand(t *testing.T, here, there InfiniBand, kind verbs.QPType, route func(to *Device) verbs.AHAttr) (a, b *end) {
	n := network(t)
	a, b = open(t, n.MustAdd(t, Config{InfiniBand: &here})).withQP(kind), open(t, n.MustAdd(t, Config{InfiniBand: &there})).withQP(kind)
	a.connect(b, verbs.IBV_QPS_RTS, func(attr *verbs.QPAttr) { attr.AHAttr = route(b.dev) })
	b.connect(a, verbs.IBV_QPS_RTS, func(attr *verbs.QPAttr) { attr.AHAttr = route(a.dev) })
	return a, b
}

func byLID(to *Device) verbs.AHAttr { return verbs.AHAttr{PortNum: 1, DLID: to.port.LID, SL: 3} }

func byGID(to *Device) verbs.AHAttr {
	return verbs.AHAttr{PortNum: 1, DLID: to.port.LID, IsGlobal: 1, GRH: verbs.GlobalRoute{DGID: to.gids[0].GID}}
}

func byRouter(to *Device) verbs.AHAttr {
	attr := byGID(to)
	attr.DLID = to.flid()
	return attr
}

func (e *end) reachesPeer() bool {
	e.post(e.wr(1, verbs.IBV_WR_RDMA_WRITE))
	pass(time.Minute)
	return e.poll()[0].Status == success
}

func TestWhoReachesWhomOnInfiniBand(t *testing.T) {
	keys := func(key uint16) InfiniBand { return InfiniBand{PKeys: []uint16{key}} }
	for name, c := range map[string]struct {
		here, there InfiniBand
		route       func(*Device) verbs.AHAttr
		reaches     bool
	}{
		"by LID":                       {route: byLID, reaches: true},
		"with a global route":          {route: byGID, reaches: true},
		"a full and a limited member":  {keys(0x8001), keys(1), byLID, true},
		"two limited members":          {keys(1), keys(1), byLID, false},
		"two partitions":               {keys(0x8001), keys(0x8002), byLID, false},
		"another subnet, by its LID":   {InfiniBand{Subnet: 1}, InfiniBand{Subnet: 2}, byGID, false},
		"another subnet, by its FLID":  {InfiniBand{Subnet: 1}, InfiniBand{Subnet: 2}, byRouter, true},
		"from a subnet with no router": {InfiniBand{}, InfiniBand{Subnet: 2}, byRouter, false},
	} {
		bubble(t, name, func(t *testing.T) {
			a, _ := onInfiniBand(t, c.here, c.there, rc, c.route)
			assert.Equal(t, c.reaches, a.reachesPeer())
		})
	}
}

func TestActsOfTheSubnetManager(t *testing.T) {
	for name, c := range map[string]struct {
		act     func(*Device) error
		events  []verbs.EventType
		reaches bool
	}{
		"LID":      {func(d *Device) error { return d.SetLID(9) }, []verbs.EventType{verbs.IBV_EVENT_LID_CHANGE}, false},
		"P_Keys":   {func(d *Device) error { return d.SetPKeys(0x8001, 0xffff) }, []verbs.EventType{verbs.IBV_EVENT_PKEY_CHANGE}, false},
		"handover": {(*Device).ChangeManager, []verbs.EventType{verbs.IBV_EVENT_SM_CHANGE, verbs.IBV_EVENT_CLIENT_REREGISTER}, true},
	} {
		bubble(t, name, func(t *testing.T) {
			a, b := onInfiniBand(t, InfiniBand{}, InfiniBand{}, rc, byLID)
			require.True(t, a.reachesPeer())
			require.NoError(t, c.act(b.dev))
			assert.Equal(t, c.events, b.events())
			assert.Equal(t, c.reaches, a.reachesPeer())
			require.ErrorContains(t, a.dev.SetLID(b.dev.port.LID), "taken")
			require.ErrorIs(t, c.act(a.dev.net.MustAdd(t, Config{})), errNotInfiniBand)
		})
	}
}

func TestDatagramWithinASubnetHasALIDAndNoHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := onInfiniBand(t, InfiniBand{}, InfiniBand{}, ud, byLID)
		a.recv(1)
		b.recv(2)
		a.send(3)
		wc := b.expect(outcome{id: 2})[0]
		assert.Equal(t, []uint16{a.dev.port.LID, 3, 0}, []uint16{wc.SLID, uint16(wc.SL), uint16(wc.WCFlags)})
		b.ah = must(b.CreateAH(b.pd, &verbs.AHAttr{PortNum: 1, DLID: wc.SLID}))
		b.send(4)
		a.expect(outcome{id: 3}, outcome{id: 1})
	})
}
