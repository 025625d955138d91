//go:build linux

package raw

import (
	"crypto/rand"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/internal/testenv"
)

const (
	port     = 1
	gidIndex = 1
	depth    = 16
	patience = time.Minute

	remoteAccess = verbs.IBV_ACCESS_REMOTE_WRITE | verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_ATOMIC
)

// rig is an open device. What it makes is destroyed when the test ends.
type rig struct {
	path
	t       *testing.T
	context *verbs.Context
	pd      *verbs.PD
}

// own checks a constructor's result, and destroys it when the test ends.
func own[T any](t *testing.T, destroy func(T) error) func(T, error) T {
	return func(object T, err error) T {
		t.Helper()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, destroy(object)) })
		return object
	}
}

func newRig(t *testing.T, p path) *rig {
	want := testenv.Device(t)
	devices := own(t, verbs.FreeDeviceList)(verbs.GetDeviceList())
	i := slices.IndexFunc(devices, func(d *verbs.Device) bool {
		name, err := verbs.GetDeviceName(d)
		return err == nil && name == want
	})
	require.GreaterOrEqual(t, i, 0, "libibverbs does not list %s", want)
	context := own(t, verbs.CloseDevice)(verbs.OpenDevice(devices[i]))
	return &rig{path: p, t: t, context: context, pd: own(t, verbs.DeallocPD)(verbs.AllocPD(context))}
}

// region is registered Go memory.
type region struct {
	*verbs.MR
	bytes []byte
}

// region returns random bytes, so that no two regions are equal by accident.
func (r *rig) region(size int) region {
	bytes := make([]byte, size)
	_, _ = rand.Read(bytes)
	r.t.Cleanup(func() { runtime.KeepAlive(bytes) })
	return region{own(r.t, verbs.DeregMR)(verbs.RegMR(r.pd, bytes, verbs.IBV_ACCESS_LOCAL_WRITE|remoteAccess)), bytes}
}

func (m region) sge(from, to int) verbs.SGE { return verbs.NewSGE(m.bytes[from:to], m.LKey) }

func (m region) all() []verbs.SGE { return []verbs.SGE{m.sge(0, len(m.bytes))} }

func (m region) address(offset int) uint64 { return m.sge(offset, offset+1).Addr }

func newSend(id uint64, opcode verbs.WROpcode, list []verbs.SGE) *verbs.SendWR {
	wr := &verbs.SendWR{WRID: id, Opcode: opcode, SendFlags: verbs.IBV_SEND_SIGNALED}
	wr.SetSGList(list)
	return wr
}

func newRecv(id uint64, list []verbs.SGE) *verbs.RecvWR {
	wr := &verbs.RecvWR{WRID: id}
	wr.SetSGList(list)
	return wr
}

func (r *rig) send(qp *verbs.QP, wr *verbs.SendWR) {
	r.t.Helper()
	bad, err := r.postSend(qp, wr)
	require.NoError(r.t, err)
	require.Nil(r.t, bad)
}

func (r *rig) receive(qp *verbs.QP, wr *verbs.RecvWR) {
	r.t.Helper()
	bad, err := r.postRecv(qp, wr)
	require.NoError(r.t, err)
	require.Nil(r.t, bad)
}

// until calls done until it returns true.
func until(t *testing.T, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(start), patience, "no completion")
	}
}

// next waits for one completion.
func (r *rig) next(cq *verbs.CQ) verbs.WC {
	r.t.Helper()
	wc := make([]verbs.WC, 1)
	until(r.t, func() bool {
		n, err := r.pollCQ(cq, wc)
		require.NoError(r.t, err)
		return n > 0
	})
	return wc[0]
}

// expect waits for one completion, which must be this success.
func (r *rig) expect(cq *verbs.CQ, id uint64, opcode verbs.WCOpcode) verbs.WC {
	r.t.Helper()
	wc := r.next(cq)
	require.Equal(r.t, verbs.IBV_WC_SUCCESS, wc.Status)
	require.Equal(r.t, id, wc.WRID)
	require.Equal(r.t, opcode, wc.Opcode)
	return wc
}

// transfer sends one message and checks it.
func (r *rig) transfer(from, to *verbs.QP, size int) {
	r.t.Helper()
	source, target := r.region(size), r.region(size)
	r.receive(to, newRecv(1, target.all()))
	r.send(from, newSend(2, verbs.IBV_WR_SEND, source.all()))
	r.expect(to.RecvCQ, 1, verbs.IBV_WC_RECV)
	r.expect(from.SendCQ, 2, verbs.IBV_WC_SEND)
	assert.Equal(r.t, source.bytes, target.bytes)
}
