//go:build linux && !nordma

package mlx5

import (
	"errors"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rig"
)

func failure[T any](_ T, err error) error { return err }

func TestARefusedQPNamesTheCapacityAndItsLimit(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	cq := r.CQ(ibverbs.CQConfig{})
	for want, config := range map[string]ibverbs.QPConfig{
		"SendDepth is 8193, and with this MaxInline and SendSGEs the device takes 8192": {SendDepth: 8193},
		"SendDepth is 8000, and with this MaxInline and SendSGEs the device takes 4096": {SendDepth: 8000, MaxInline: 300},
		"MaxInline is 2000, and the device takes 828":                                   {MaxInline: 2000},
	} {
		objects := emulated.Objects()
		config.SendCQ = cq
		err := failure(r.PD.CreateQP(config))
		assert.ErrorIs(t, err, syscall.EINVAL)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, objects, emulated.Objects())
	}
	r.QP(ibverbs.QPConfig{SendDepth: 8192})
}

func TestOnDemandMemoryIsRefusedWhereTheTransportCannotFault(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	buffer := r.Alloc(64, ibverbs.LocalWrite|ibverbs.OnDemand).Buffer()
	uc, _ := r.Pair(ibverbs.QPConfig{Type: verbs.IBV_QPT_UC}, ibverbs.QPConfig{Type: verbs.IBV_QPT_UC})
	ud := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})
	send, recv := ibverbs.Send{Buffer: buffer}, ibverbs.Recv{Buffer: buffer}
	for i, err := range []error{
		failure(uc.PostSend(send)), failure(uc.PostSend(send, send)), failure(uc.PostRecv(recv)), failure(uc.PostRecv(recv, recv)),
		uc.Transfer(t.Context(), ibverbs.Send{Op: ibverbs.OpWrite, Buffer: buffer, Remote: buffer.Remote()}), failure(ud.PostRecv(recv)),
	} {
		assert.ErrorIs(t, err, errors.ErrUnsupported, i)
		assert.ErrorContains(t, err, "OnDemand", i)
	}

	rc, peer := r.RC()
	r.Recv(peer, recv)
	r.Do(rc, send)
	r.Recv(r.SRQ(ibverbs.SRQConfig{}), recv)
	send.To = r.DatagramEnd(ud, ud.Endpoint()).To
	require.NoError(t, r.Try(ud, send).Err())
}
