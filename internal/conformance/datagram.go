package conformance

import (
	"net/netip"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

func (s *Suite) TestDatagramAndReply() {
	t, r := s.start()
	config := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, QKey: 0x1234}
	client, server := r.QP(config), r.QP(config)
	request, reply := r.Alloc(ibverbs.GRHSize+16, ibverbs.LocalWrite), r.Alloc(ibverbs.GRHSize+16, ibverbs.LocalWrite)
	r.Recv(server, ibverbs.Recv{Buffer: request.Buffer()})
	r.Recv(client, ibverbs.Recv{Buffer: reply.Buffer()})

	to, err := client.CreateAH(server.Endpoint(), ibverbs.Route{})
	require.NoError(t, err)
	r.Do(client, ibverbs.Send{Op: ibverbs.OpSendImm, Imm: 7, Buffer: r.Text("ping"), To: to})
	got := r.Succeed(server.RecvCQ(), 1)[0]
	assert.Equal(t, "ping", string(request.Bytes()[ibverbs.GRHSize:got.Len()]))
	assert.Equal(t, client.QPN(), got.SourceQPN())
	assert.EqualValues(t, 7, imm(t, got))

	r.Need(ibverbs.FeatureReplyAH)
	if lid := client.Endpoint().LID; lid != 0 { // within an InfiniBand subnet a datagram needs no header
		assert.Equal(t, lid, got.SourceLID())
	} else {
		assert.True(t, got.HasGRH())
	}
	_, err = server.CreateReplyAH(got, request.Bytes()[:ibverbs.GRHSize-1])
	assert.ErrorIs(t, err, ibverbs.ErrInvalid)
	back, err := server.CreateReplyAH(got, request.Bytes())
	require.NoError(t, err)
	r.Do(server, ibverbs.Send{Buffer: r.Text("pong"), To: back})
	got = r.Succeed(client.RecvCQ(), 1)[0]
	assert.Equal(t, "pong", string(reply.Bytes()[ibverbs.GRHSize:got.Len()]))

	r.Close(to)
	_, err = client.PostSend(ibverbs.Send{To: to})
	assert.ErrorIs(t, err, ibverbs.ErrClosed)
}

// multicastLID is the first of InfiniBand's. RoCE ignores it.
const multicastLID = 0xc000

// A QP that is still attached cannot be destroyed.
func (s *Suite) TestCloseLeavesMulticastGroups() {
	t, r := s.start()
	r.Need(ibverbs.FeatureMulticast)
	qp := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})
	kept, left := netip.MustParseAddr("ff0e::1234"), netip.MustParseAddr("ff0e::5678")
	require.NoError(t, qp.AttachMulticast(kept, multicastLID))
	require.NoError(t, qp.AttachMulticast(kept, multicastLID))
	require.NoError(t, qp.AttachMulticast(left, multicastLID))
	require.NoError(t, qp.DetachMulticast(left, multicastLID))
	assert.Error(t, qp.DetachMulticast(left, multicastLID))
	assert.Error(t, qp.AttachMulticast(netip.MustParseAddr("2001:db8::1"), 0))
	r.Close(qp)
}
