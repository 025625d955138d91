package ibverbs_test

import (
	"net/netip"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// deliver sends an empty datagram, and returns what receiver gets.
func (s *site) deliver(qp *ibverbs.QP, to *ibverbs.AH, receiver *ibverbs.QP) (ibverbs.Completion, []byte) {
	s.Helper()
	room, err := receiver.PD().Alloc(ibverbs.GRHSize, ibverbs.LocalWrite)
	require.NoError(s, err)
	request, err := receiver.StartRecv(ibverbs.Recv{Buffer: room.Buffer()})
	require.NoError(s, err)
	require.NoError(s, s.do(qp, ibverbs.Send{To: to}))
	c, err := request.Wait(s.ctx())
	require.NoError(s, err)
	return c, room.Bytes()
}

// ask is deliver to an endpoint.
func (s *site) ask(qp *ibverbs.QP, to ibverbs.Endpoint, route ibverbs.Route, receiver *ibverbs.QP) (ibverbs.Completion, []byte) {
	s.Helper()
	ah, err := qp.CreateAH(to, route)
	require.NoError(s, err)
	return s.deliver(qp, ah, receiver)
}

func TestAReplyHasItsSourceAndItsRoute(t *testing.T) {
	addr := netip.MustParseAddr
	asked, own := ibverbs.Route{TrafficClass: 0x68, FlowLabel: 7}, ibverbs.Route{TrafficClass: 0x20, FlowLabel: 9}
	for name, c := range map[string]struct {
		to    string
		route *ibverbs.Route
		want  address.Header
	}{
		"the QP's address":        {"2001:db8::2", nil, address.Header{From: addr("2001:db8::2"), TrafficClass: 0x68, FlowLabel: 7}},
		"another of its port":     {"2001:db8::3", nil, address.Header{From: addr("2001:db8::3"), TrafficClass: 0x68, FlowLabel: 7}},
		"a route of its own":      {"2001:db8::3", &own, address.Header{From: addr("2001:db8::3"), TrafficClass: 0x20, FlowLabel: 9}},
		"a group":                 {"ff0e::1", nil, address.Header{From: addr("2001:db8::2"), TrafficClass: 0x68, FlowLabel: 7}},
		"a group of the other IP": {"239.1.2.3", nil, address.Header{From: addr("10.0.0.2"), TrafficClass: 0x68}},
	} {
		t.Run(name, func(t *testing.T) {
			network := memdev.Test(t, 1)
			client, server := openSite(t, network.MustAdd(t, memdev.Config{})), openSite(t, network.MustAdd(t, memdev.Config{}))
			require.NoError(t, client.mem.SetGIDs(gidOn(0, 0, "2001:db8::1"), gidOn(0, 1, "10.0.0.1")))
			require.NoError(t, server.mem.SetGIDs(gidOn(0, 0, "2001:db8::3"), gidOn(0, 1, "10.0.0.2"), gidOn(0, 2, "2001:db8::2")))
			answerer := server.qp(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, GIDIndex: new(2)})
			to, from := ibverbs.Endpoint{GID: addr(c.to), QPN: answerer.QPN()}, 0
			if to.GID.IsMulticast() {
				to.QPN = ibverbs.MulticastQPN
				require.NoError(t, answerer.AttachMulticast(to.GID, 0))
			}
			if to.GID.Is4() {
				from = 1
			}
			asker := client.qp(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, GIDIndex: &from})
			question, received := client.ask(asker, to, asked, answerer)

			reply, err := answerer.CreateReplyAH(question, received)
			if c.route != nil {
				reply, err = answerer.CreateReplyAHWithRoute(question, received, *c.route)
			}
			require.NoError(t, err)
			_, received = server.deliver(answerer, reply, asker)
			got, _ := address.ParseHeader((*[ibverbs.GRHSize]byte)(received))
			c.want.To, c.want.OverUDP = asker.Endpoint().GID, true
			assert.Equal(t, c.want, got)

			_, err = answerer.CreateReplyAH(question, make([]byte, ibverbs.GRHSize))
			assert.ErrorIs(t, err, ibverbs.ErrInvalid, "another buffer")
		})
	}
}

func TestAPathThatTheKernelCannotResolveIsUnreachable(t *testing.T) {
	s := newSite(t, memdev.Config{})
	ud, rc := s.qp(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}), s.qp(ibverbs.QPConfig{})
	s.mem.Intercept(func(verb memdev.Verb) error {
		if verb == memdev.CreateAH || verb == memdev.ModifyQP {
			return syscall.ETIMEDOUT
		}
		return nil
	})
	defer s.mem.Intercept(nil)
	_, err := ud.CreateAH(ud.Endpoint(), ibverbs.Route{})
	for _, err := range []error{err, rc.Connect(rc.Endpoint(), ibverbs.ConnectConfig{})} {
		assert.ErrorIs(t, err, ibverbs.ErrUnreachable)
		assert.ErrorIs(t, err, syscall.ETIMEDOUT)
	}
}
