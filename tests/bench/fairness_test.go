//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"cmp"
	"fmt"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
)

// outcome is everything that a loop did to the provider and got back.
type outcome struct {
	consumed, posted, digest uintptr
	wc                       []verbs.WC
}

func observe(t *testing.T, w *work) outcome {
	ask := func(name string, object unsafe.Pointer) uintptr {
		r, _ := ffi.Call(resolve(t, libraries(t).provider, name), uintptr(object), 0, 0, 0, 0, 0)
		return r
	}
	return outcome{
		consumed: ask("bench_consumed", unsafe.Pointer(w.cq)),
		posted:   ask("bench_posted", unsafe.Pointer(w.qp)),
		digest:   ask("bench_digest", unsafe.Pointer(w.qp)),
		wc:       w.wc,
	}
}

func eachCase(t *testing.T, test func(t *testing.T, c call, batch int)) {
	needProvider(t)
	for c := range implC.loops {
		for _, batch := range batches {
			t.Run(fmt.Sprintf("%s/batch=%d", c, batch), func(t *testing.T) { test(t, c, batch) })
		}
	}
}

func TestEveryImplDoesTheSameWorkAsC(t *testing.T) {
	const n = 5
	eachCase(t, func(t *testing.T, c call, batch int) {
		var want outcome
		for _, impl := range impls {
			if impl.prepare != nil {
				if run := impl.prepare(t, c, batch); run != nil {
					assert.Equal(t, n*batch, run(n), impl.name)
				}
				continue
			}
			w := newWork(t, c, batch, impl.offHeap)
			require.Equal(t, n*batch, impl.loops[c](w, n), impl.name)
			got := observe(t, w)
			if impl.name == implC.name {
				want = got
			}
			assert.EqualValues(t, n*batch, max(got.consumed, got.posted), impl.name)
			assert.Equal(t, want, got, impl.name)
		}
	})
}

func TestBindingsDoNotAllocate(t *testing.T) {
	eachCase(t, func(t *testing.T, c call, batch int) {
		for _, impl := range []impl{implRaw, implDirect, implSafe, implUnprepared} {
			if run := impl.loop(t, c, batch); run != nil {
				assert.Zero(t, testing.AllocsPerRun(20, func() { run(1) }), impl.name)
			}
		}
	})
}

// Requests that are written in the call must stay on the caller's stack.
func TestLiteralRequestsDoNotAllocate(t *testing.T) {
	needProvider(t)
	w := newSafeWork(t, postSend, 1)
	qp, err := w.qp.PD().CreateQP(ibverbs.QPConfig{SendCQ: w.cq, SendSGEs: 2, RecvSGEs: 2, MaxInline: 8})
	require.NoError(t, err)
	require.NoError(t, qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{}))
	b := w.sends[0].Buffer
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		var data [8]byte
		_, sendErr := qp.PostSend(ibverbs.Send{Buffer: b, More: []ibverbs.Buffer{b}}, ibverbs.Send{Inline: data[:]})
		_, recvErr := qp.PostRecv(ibverbs.Recv{Buffer: b, More: []ibverbs.Buffer{b}})
		err = cmp.Or(err, sendErr, recvErr)
	}))
	assert.NoError(t, err)
}
