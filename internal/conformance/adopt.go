package conformance

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func (s *Suite) TestAdoptedRegionServesRequestsUntilItIsClosed() {
	t, r := s.start()
	r.Need(rig.RawHandles)
	sender, receiver := r.RC()
	const access = ibverbs.LocalWrite | ibverbs.RemoteWrite | ibverbs.RemoteRead
	own := r.Alloc(4096, 0)
	memory := own.Bytes()
	addr := uint64(0) // as device memory has
	if r.Device.Transport() == verbs.IBV_TRANSPORT_IWARP {
		addr = own.Remote().Addr // siw_reg_user_mr ignores any other
	}
	raw, err := verbs.RegMRIOVA(r.PD.Raw(), memory, addr, verbs.AccessFlags(access))
	require.NoError(t, err)
	for want, err := range map[string]error{
		"this PD":        failure(r.Beside(t).PD.AdoptMR(raw, addr, access)),
		"not registered": failure(r.PD.AdoptMR(nil, 0, 0)),
		"end of memory":  failure(r.PD.AdoptMR(raw, 1<<64-100, access)),
		"unknown access": failure(r.PD.AdoptMR(raw, addr, 1<<30)),
		"already in use": failure(r.PD.AdoptMR(own.Raw(), 0, 0)),
	} {
		assert.ErrorIs(t, err, ibverbs.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	mr, err := r.PD.AdoptMR(raw, addr, access)
	require.NoError(t, err)
	assert.ErrorContains(t, failure(r.PD.AdoptMR(raw, addr, access)), "already in use")
	assert.Equal(t, ibverbs.Remote{Addr: addr, Key: raw.RKey, Len: 4096}, mr.Remote())
	assert.Nil(t, mr.Bytes())

	r.Do(sender, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("one "), Remote: mr.Slice(100, 104).Remote()})
	r.Do(sender, ibverbs.Send{Op: ibverbs.OpRead, Buffer: mr.Slice(104, 108), Remote: r.Text("two ").Remote()})
	r.Recv(receiver, ibverbs.Recv{Buffer: mr.Slice(108, 112)}, ibverbs.Recv{Buffer: mr.Slice(112, 116)})
	r.Do(sender, ibverbs.Send{Buffer: mr.Slice(100, 104)})
	r.Succeed(receiver.RecvCQ(), 1)
	assert.ErrorIs(t, failure(sender.PostSend(ibverbs.Send{Buffer: mr.Slice(4000, 4097)})), ibverbs.ErrRange)

	r.Close(mr)
	assert.ErrorIs(t, failure(sender.PostSend(ibverbs.Send{Buffer: mr.Buffer()})), ibverbs.ErrClosed)
	r.Refused(sender, ibverbs.Send{Buffer: r.Text("late")})
	assert.Error(t, r.Collect(receiver.RecvCQ(), 1)[0].Err())
	assert.Equal(t, "one two one \x00\x00\x00\x00", string(memory[100:116]))
}

func (s *Suite) TestAdoptedSRQGetsTheWaitsAndIsLeftToItsMaker() {
	t, r := s.start()
	r.Need(rig.RawHandles, ibverbs.FeatureSRQ)
	init := verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: 8, MaxSGE: 1}}
	raw, err := verbs.CreateSRQ(r.PD.Raw(), &init)
	require.NoError(t, err)
	defer func() { assert.NoError(t, verbs.DestroySRQ(raw)) }()
	require.NoError(t, failure(verbs.PostSRQRecv(raw, rawRecv(r, 1<<63|7))))
	assert.ErrorContains(t, failure(r.PD.AdoptSRQ(raw, verbs.SRQAttr{})), "MaxWR is 0")
	assert.ErrorContains(t, failure(r.Beside(t).PD.AdoptSRQ(raw, init.Attr)), "this PD")
	assert.ErrorIs(t, failure(r.PD.AdoptSRQ(nil, init.Attr)), ibverbs.ErrInvalid)
	srq, err := r.PD.AdoptSRQ(raw, init.Attr)
	require.NoError(t, err)
	defer r.Close(srq)
	assert.ErrorContains(t, failure(r.PD.AdoptSRQ(raw, init.Attr)), "already in use")
	assert.Same(t, raw, srq.Raw())
	assert.EqualValues(t, init.Attr.MaxWR, srq.Depth())

	sender, receiver := r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{SRQ: srq})
	r.Recv(srq, ibverbs.Recv{ID: 8})
	ring, err := srq.CreateRecvRing(receiver.RecvCQ(), 2, 16)
	require.NoError(t, err)
	sleeper := r.Sleeper(receiver.RecvCQ(), 2)
	r.Do(sender, ibverbs.Send{})
	r.Do(sender, ibverbs.Send{})
	assert.Equal(t, []uint64{1<<63 | 7, 8}, sleeper.IDs())
	for _, text := range []string{"more", "than", "the ring", "holds"} {
		r.Do(sender, ibverbs.Send{Buffer: r.Text(text)})
		m, err := ring.Next(r.Context())
		require.NoError(t, err)
		assert.Equal(t, text, string(m.Data))
		assert.Same(t, receiver, m.QP())
		require.NoError(t, m.Release())
	}
}
