//go:build linux

package hosts

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
	"github.com/genverbs/verbs/internal/testenv"
)

// bothEnds opens the devices of a new cable.
func bothEnds(t *testing.T) (here, there *rig.Rig) {
	testenv.Device(t)
	cable(t)
	here, there = open(t, "rxea"), open(t, "rxeb")
	awaitGID(here, left)
	awaitGID(there, right)
	return here, there
}

func TestGIDIndexMoves(t *testing.T) {
	here, there := bothEnds(t)
	before := awaitGID(here, left).Index
	a, b := here.QP(ibverbs.QPConfig{}), there.QP(ibverbs.QPConfig{})
	here.Connect(a, b, ibverbs.ConnectConfig{})
	carry(here, there, a, 4096)
	idle, err := a.StartRecv(ibverbs.Recv{})
	require.NoError(t, err)

	batch(t, "ip", "addr del "+left+"/24 dev va")
	_, err = idle.Wait(here.Context())
	require.ErrorIs(t, err, ibverbs.ErrAddressGone)
	// The QP still holds the old slot, so the address comes back in another.
	batch(t, "ip", "addr add "+left+"/24 dev va")
	require.NotEqual(t, before, awaitGID(here, left).Index)
	for _, qp := range []*ibverbs.QP{a, b} {
		require.NoError(t, qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
	}
	here.Connect(a, b, ibverbs.ConnectConfig{})
	carry(here, there, a, 4096)
}

func TestAnotherAddressTakesTheIndex(t *testing.T) {
	here, there := bothEnds(t)
	const other = "198.51.100.9"
	index := awaitGID(here, left).Index
	a, b := here.QP(ibverbs.QPConfig{}), there.QP(ibverbs.QPConfig{})
	batch(t, "ip", "addr del "+left+"/24 dev va", "addr add "+other+"/24 dev va")
	require.Equal(t, index, awaitGID(here, other).Index)
	require.ErrorIs(t, a.Connect(b.Endpoint(), ibverbs.ConnectConfig{}), ibverbs.ErrAddressGone)

	batch(t, "ip", "addr add "+left+"/24 dev va")
	awaitGID(here, left)
	here.Connect(a, b, ibverbs.ConnectConfig{})
	carry(here, there, a, 4096)
}

func TestADatagramQPOutlivesItsAddressHandles(t *testing.T) {
	here, there := bothEnds(t)
	qp, peer := here.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}), there.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})
	deliver := func(from, to *ibverbs.QP, r *rig.Rig) (sent, reply *ibverbs.AH) {
		sent, err := from.CreateAH(to.Endpoint(), ibverbs.Route{})
		require.NoError(t, err)
		room := r.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite)
		r.Recv(to, ibverbs.Recv{Buffer: room.Buffer()})
		r.Do(from, ibverbs.Send{To: sent})
		reply, err = to.CreateReplyAH(r.Succeed(to.RecvCQ(), 1)[0], room.Bytes())
		require.NoError(t, err)
		return sent, reply
	}
	ah, farReply := deliver(qp, peer, there)
	_, reply := deliver(peer, qp, here)
	refusal := func(qp *ibverbs.QP, to *ibverbs.AH) error {
		_, err := qp.PrepareSend(ibverbs.Send{To: to})
		return err
	}
	require.NoError(t, refusal(qp, reply))

	batch(t, "ip", "addr del "+left+"/24 dev va", "addr add "+left+"/24 dev va")
	for _, to := range []*ibverbs.AH{ah, reply} {
		here.Eventually("the handle to be refused", func() bool { return refusal(qp, to) != nil })
		require.ErrorIs(t, refusal(qp, to), ibverbs.ErrAddressGone)
	}
	require.NoError(t, refusal(peer, farReply))
	awaitGID(here, left)
	deliver(qp, peer, there)
}

func TestMacvlanPod(t *testing.T) {
	if role(t) == "" {
		// As is usual, both pods' interfaces have the same index, and the name of the host's.
		batch(t, "ip", "netns add pod", "netns add neighbour", "link add mv0 link net0 netns pod type macvlan", "link add mv0 link net0 netns neighbour type macvlan")
		defer batch(t, "ip", "netns del pod", "netns del neighbour")
		defer batch(t, "ip -n pod", "link del net0") // at once, unlike a namespace
		defer batch(t, "ip -n neighbour", "link del net0")
		batch(t, "ip -n pod", "link set mv0 name net0")
		batch(t, "ip -n neighbour", "link set mv0 name net0 up", "addr add 203.0.113.6/24 dev net0")
		assert.True(t, awaitGID(open(t, "rxe0"), "203.0.113.6").Foreign, "to the host")
		runChild(t, "pod", "ip", "netns", "exec", "pod")
		runChild(t, "old library", "ip", "netns", "exec", "pod", "env", oldLibrary(t))
		return
	}
	r := open(t, "rxe0")
	if role(t) == "pod" {
		_, err := r.PD.CreateQP(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{})})
		require.ErrorIs(t, err, ibverbs.ErrNoAddress)
		require.ErrorContains(t, ibverbs.Diagnose(), "other network namespaces")
		batch(t, "ip", "link set net0 up", "addr add 203.0.113.7/24 dev net0")
	}
	assert.Equal(t, "net0", awaitGID(r, "203.0.113.7").Interface)
	assert.True(t, awaitGID(r, "203.0.113.6").Foreign, "to the pod")
	assert.Equal(t, "203.0.113.7", r.QP(ibverbs.QPConfig{}).Endpoint().GID.String())
	_, err := ibverbs.Open("", ibverbs.WithSource(ibverbs.Source{Addr: netip.MustParseAddr("192.0.2.1")}))
	assert.ErrorIs(t, err, ibverbs.ErrNoAddress, "the host's address")
}

func TestManyGIDs(t *testing.T) {
	here, there := bothEnds(t)
	batch(t, "ip", addresses("add", "va", 300)...)
	last := awaitGID(here, "10.9.1.100")
	require.Greater(t, last.Index, 300)
	a, b := here.QP(ibverbs.QPConfig{}), there.QP(ibverbs.QPConfig{})
	here.Connect(a, b, ibverbs.ConnectConfig{})
	carry(here, there, a, 4096)

	_, err := here.PD.CreateQP(ibverbs.QPConfig{SendCQ: a.SendCQ(), Source: ibverbs.Source{Addr: last.Addr}})
	require.ErrorIs(t, err, ibverbs.ErrNoAddress)
	assert.ErrorContains(t, err, "above index 255")
}

func TestFirstDeviceDown(t *testing.T) {
	bothEnds(t)
	// Without carrier net0 keeps its addresses, which other tests need.
	defer batch(t, "ip", "link set net0 carrier on")
	for _, c := range []struct {
		change []string
		want   []string
	}{
		{[]string{"link set net0 carrier off"}, []string{"rxea", "rxeb"}},
		{[]string{"addr flush dev va"}, []string{"rxeb"}},
		{[]string{"link set va down", "link set net0 carrier on"}, []string{"rxe0"}},
	} {
		batch(t, "ip", c.change...)
		(&rig.Rig{T: t}).Eventually(c.change[0], func() bool {
			device, err := ibverbs.Open("")
			require.NoError(t, err)
			require.NoError(t, device.Close())
			return device.Name() == c.want[0] || device.Name() == c.want[len(c.want)-1]
		})
	}
	assert.ErrorIs(t, ibverbs.Diagnose(), ibverbs.ErrPortDown)
}

func TestSourceChoosesTheDevice(t *testing.T) {
	bothEnds(t)
	for source, want := range map[ibverbs.Source][2]string{
		{Addr: netip.MustParseAddr(right)}:               {"rxeb", right},
		{Interface: "va"}:                                {"rxea", left},
		{Subnet: netip.MustParsePrefix("2001:db8::/32")}: {"rxe0", "2001:db8::1"},
	} {
		r := open(t, "", ibverbs.WithSource(source))
		assert.Equal(t, want, [2]string{r.Device.Name(), r.QP(ibverbs.QPConfig{}).Endpoint().GID.String()})
	}
}

// A container that shares its host's device has no interface for the GID, which is not an address that is leaving.
func TestAFailureOnTheHostsAddressIsReportedAtOnce(t *testing.T) {
	if role(t) == "" {
		runChild(t, "container", "unshare", "--net")
		return
	}
	r := open(t, "rxe0")
	host := awaitGID(r, "192.0.2.1")
	require.True(t, host.Foreign)
	fastest := time.Hour // of several, since the machine may be busy
	for range 3 {
		config := ibverbs.QPConfig{GIDIndex: &host.Index}
		qp, peer := r.Pair(config, config)
		request, err := peer.StartRecv(ibverbs.Recv{})
		require.NoError(t, err)
		r.Refused(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("x"), Remote: ibverbs.Remote{Key: 1, Len: 1}})
		start := time.Now()
		_, err = request.Wait(r.Context())
		require.ErrorIs(t, err, ibverbs.ErrFlushed)
		fastest = min(fastest, time.Since(start))
	}
	assert.Less(t, fastest, 1500*time.Millisecond)
}
