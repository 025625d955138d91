//go:build linux && !nordma

package mlx5

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
	"github.com/genverbs/verbs/internal/rig"
)

// gpuAddress is not mapped here, so a poll that copies to it crashes.
const gpuAddress = 0x7e0000000000

// scattering returns an RC QP whose small receives and reads arrive inside their completions.
func scattering(r *rig.Rig, srq *ibverbs.SRQ) *verbs.QP {
	attr := inDomain(r, r.PD.Raw(), verbs.IBV_QPT_RC)
	if attr.SQSigAll = 1; srq != nil {
		attr.SRQ = srq.Raw()
	}
	return rawtest.Own(r.T, verbs.DestroyQP)(verbs.CreateQPEx(r.Device.Raw(), &attr))
}

func loop(r *rig.Rig, raw *verbs.QP, config ibverbs.QPConfig) *ibverbs.QP {
	r.T.Helper()
	qp := rawtest.Own(r.T, (*ibverbs.QP).Close)(r.PD.AdoptQP(raw, config))
	require.NoError(r.T, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
	return qp
}

func TestScatterToCQEIsKeptFromAddressesThatAreNotOurs(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	gpu, _ := dmabuf(r, 0, gpuAddress)
	host := r.Alloc(64, rig.Everything)
	before, prepared, after := r.SRQ(ibverbs.SRQConfig{}), r.SRQ(ibverbs.SRQConfig{}), r.SRQ(ibverbs.SRQConfig{SGEs: 2})
	qp, shared := loop(r, scattering(r, nil), ibverbs.QPConfig{}), loop(r, scattering(r, after), ibverbs.QPConfig{})
	recv := ibverbs.Recv{Buffer: gpu.Slice(0, 8)}
	read := ibverbs.Send{Op: ibverbs.OpRead, Buffer: recv.Buffer, Remote: host.Remote()}
	r.Recv(before, recv)
	require.NoError(t, failure(prepared.PrepareRecv(recv)))
	for name, err := range map[string]error{
		"receive":           failure(qp.PostRecv(recv)),
		"receives":          failure(qp.PostRecv(ibverbs.Recv{Buffer: host.Buffer()}, recv)),
		"chain":             failure(qp.PrepareRecv(recv)),
		"read":              failure(qp.PostSend(read)),
		"batch":             failure(qp.StartBatch(r.Context(), read, read)),
		"atomic":            failure(qp.PostSend(ibverbs.Send{Op: ibverbs.OpFetchAdd, Buffer: recv.Buffer, Remote: host.Remote()})),
		"SRQ":               failure(after.PostRecv(ibverbs.Recv{Buffer: host.Slice(0, 1), More: []ibverbs.Buffer{recv.Buffer}})),
		"SRQ with receives": failure(r.PD.AdoptQP(scattering(r, before), ibverbs.QPConfig{})),
		"SRQ with a chain":  failure(r.PD.AdoptQP(scattering(r, prepared), ibverbs.QPConfig{})),
	} {
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
		assert.ErrorContains(t, err, "MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE and set QPConfig.NoScatterToCQE", name)
	}

	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("via"), Remote: gpu.Remote()}))
	r.Recv(after, ibverbs.Recv{Buffer: host.Buffer()})
	require.NoError(t, shared.Transfer(r.Context(), ibverbs.Send{Buffer: gpu.Slice(0, 3)}))
	r.Succeed(shared.RecvCQ(), 1)
	assert.Equal(t, "via", string(host.Bytes()[:3]), "writes to it and sends from it are safe")

	raw, err := verbs.RegMRImplicit(r.PD.Raw(), verbs.AccessFlags(ibverbs.LocalWrite|ibverbs.OnDemand))
	require.NoError(t, err)
	all, err := r.PD.AdoptMR(raw, 0, ibverbs.LocalWrite|ibverbs.OnDemand)
	require.NoError(t, err)
	at := int(host.Remote().Addr)
	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpRead, Buffer: all.Slice(at, at+3), Remote: r.Text("own").Remote()}))
	assert.Equal(t, "own", string(host.Bytes()[:3]), "an implicit region has our addresses")
}

func TestAnAdoptedQPWithoutScatterToCQEFillsADMABuf(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	gpu, file := dmabuf(r, 0, gpuAddress)
	attr := inDomain(r, r.PD.Raw(), verbs.IBV_QPT_RC)
	attr.SQSigAll = 1
	qp := loop(r, rawtest.Own(t, verbs.DestroyQP)(mlx5dv.CreateQP(r.Device.Raw(), &attr, &mlx5dv.QPInitAttr{
		CompMask: mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS, CreateFlags: mlx5dv.MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	})), ibverbs.QPConfig{NoScatterToCQE: true})
	r.Recv(qp, ibverbs.Recv{Buffer: gpu.Slice(0, 5)})
	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Buffer: r.Text("sent ")}))
	require.NoError(t, qp.Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpRead, Buffer: gpu.Slice(5, 9), Remote: r.Text("read").Remote()}))
	got := make([]byte, 9)
	require.NoError(t, failure(file.ReadAt(got, 0)))
	assert.Equal(t, "sent read", string(got))
}

// The copy checks no key, so deregistering does not stop it.
func TestScatterToCQELeavesAClosedRegionAlone(t *testing.T) {
	r := rig.Open(t, emulated.Device(t))
	qp := rawtest.Own(t, (*ibverbs.QP).Close)(r.PD.AdoptQP(scattering(r, nil), ibverbs.QPConfig{}))
	peer := r.QP(ibverbs.QPConfig{})
	r.Connect(qp, peer, ibverbs.ConnectConfig{Timeout: 100 * time.Microsecond})
	memory := []byte("ours")
	mr, err := r.PD.Register(memory, ibverbs.LocalWrite)
	require.NoError(t, err)
	receive, err := qp.StartRecv(ibverbs.Recv{Buffer: mr.Buffer()})
	require.NoError(t, err)
	r.Close(mr)
	assert.Error(t, peer.Transfer(r.Context(), ibverbs.Send{Inline: []byte("late")}))
	assert.ErrorContains(t, failure(receive.Wait(r.Context())), "a region was closed")
	assert.Equal(t, "ours", string(memory))
}
