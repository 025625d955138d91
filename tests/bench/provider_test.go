//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

func TestMeteredCQRaisesOneEventPerArm(t *testing.T) {
	needProvider(t)
	context, provider := openDevice(t), libraries(t).provider
	meter(t, context)
	channel := own(t, verbs.DestroyCompChannel)(verbs.CreateCompChannel(context))
	require.NoError(t, syscall.SetNonblock(int(channel.FD), true))
	cq := own(t, verbs.DestroyCQ)(verbs.CreateCQ(context, depth, 7, channel, 0))

	require.NoError(t, verbs.ReqNotifyCQ(cq, false))
	for id := range uintptr(2) {
		_, _ = ffi.Call(resolve(t, provider, "bench_complete"), uintptr(unsafe.Pointer(cq)), 40+id, 0, 0, 0, 0)
	}
	raised, data, err := verbs.GetCQEvent(channel)
	require.NoError(t, err)
	assert.Same(t, cq, raised)
	assert.EqualValues(t, 7, data)
	_, _, err = verbs.GetCQEvent(channel)
	assert.ErrorIs(t, err, syscall.EAGAIN)

	wc := make([]verbs.WC, 4)
	n, err := verbs.PollCQ(cq, wc)
	require.NoError(t, err)
	require.Equal(t, 2, n)
	assert.Equal(t, []uint64{40, 41}, []uint64{wc[0].WRID, wc[1].WRID})
}
