//go:build linux

package hosts

import (
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

func TestMembersOfAGroupAnswerItsSender(t *testing.T) {
	here, there := bothEnds(t)
	group := netip.MustParseAddr("239.1.2.3")
	link, err := net.InterfaceByName("vb")
	require.NoError(t, err)
	membership, err := net.ListenMulticastUDP("udp4", link, &net.UDPAddr{IP: group.AsSlice()})
	require.NoError(t, err)
	defer membership.Close()

	config := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, QKey: 7}
	asker := here.DatagramEnd(here.QP(config), ibverbs.Endpoint{GID: group, QPN: ibverbs.MulticastQPN, QKey: 7})
	members := map[*ibverbs.QP]ibverbs.Buffer{}
	for range 2 {
		qp := there.QP(config)
		require.NoError(t, qp.AttachMulticast(group, 0))
		members[qp] = there.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite).Buffer()
		there.Recv(qp, ibverbs.Recv{Buffer: members[qp]})
	}
	here.Do(asker.QP, ibverbs.Send{To: asker.To})
	for qp, room := range members {
		const class = 0x68
		back, err := qp.CreateReplyAHWithRoute(there.Succeed(qp.RecvCQ(), 1)[0], room.Bytes(), ibverbs.Route{TrafficClass: class})
		require.NoError(t, err)
		answer := here.Alloc(ibverbs.GRHSize, ibverbs.LocalWrite)
		here.Recv(asker.QP, ibverbs.Recv{Buffer: answer.Buffer()})
		there.Do(qp, ibverbs.Send{To: back})
		assert.Equal(t, qp.QPN(), here.Succeed(asker.RecvCQ(), 1)[0].SourceQPN())
		assert.EqualValues(t, class, answer.Bytes()[21], "the IPv4 header's type of service")
	}
}

func TestNoNeighbourAnswers(t *testing.T) {
	here, _ := bothEnds(t)
	set(t, "/proc/sys/net/ipv4/neigh/va/retrans_time_ms", "10")
	absent := ibverbs.Endpoint{GID: netip.MustParseAddr("198.51.100.77")}
	_, err := here.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}).CreateAH(absent, ibverbs.Route{})
	assert.ErrorIs(t, err, ibverbs.ErrUnreachable)
	assert.ErrorIs(t, here.QP(ibverbs.QPConfig{}).Connect(absent, ibverbs.ConnectConfig{}), ibverbs.ErrUnreachable)
}
