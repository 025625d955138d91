//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
)

var safeImpls = []safeImpl{
	{name: "default"},
	{name: "native", path: ibverbs.PathNative, native: true},
}

var impls = slices.Concat([]impl{implC}, implsCgo, []impl{implPurego, implDirect, safeImpls[0].impl(), safeImpls[1].impl()})

func TestEachColumnIsOnItsPath(t *testing.T) {
	for _, impl := range safeImpls {
		want := ibverbs.PathScheduler
		if impl.native {
			want = ibverbs.PathNative
		} else if ffi.HasDirect {
			want = ibverbs.PathDirect
		}
		qp := impl.queues(t, shape{batch: 1, depth: lap, extended: !impl.native}).qp
		send, recv := qp.CallPaths()
		assert.Equal(t, []ibverbs.CallPath{want, want, want}, []ibverbs.CallPath{send, recv, qp.SendCQ().CallPath()}, impl.name)
	}
}
