//go:build linux && !nordma

package mlx5

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/conformance"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rig"
)

func conform(t *testing.T, infiniBand bool) {
	for name, c := range map[string]struct {
		path     ibverbs.CallPath
		extended bool
		column   string
	}{
		"default": {ibverbs.PathAuto, false, "mlx5"}, "extended": {ibverbs.PathAuto, true, "mlx5"}, "native": {ibverbs.PathNative, false, "mlx5, native"},
	} {
		t.Run(name, func(t *testing.T) {
			var up func()
			conformance.Run(t, conformance.Target{
				Column: c.column, InfiniBand: infiniBand, DC: c.path != ibverbs.PathNative,
				Open: func(t *testing.T) *rig.Rig {
					r := rig.Open(t, emulated.Device(t), ibverbs.WithCallPath(c.path))
					r.Extended = c.extended
					cq := r.CQ(ibverbs.CQConfig{})
					require.Equal(t, c.path == ibverbs.PathNative, cq.CallPath() == ibverbs.PathNative)
					r.Close(cq)
					return r
				},
				SetLink: func(t *testing.T, wanted bool) {
					if wanted {
						up()
					} else {
						up = emulated.LinkDown(t)
					}
				},
			})
		})
	}
}

func TestConformance(t *testing.T) { conform(t, false) }

func TestConformanceOnInfiniBand(t *testing.T) {
	emulated.SetPorts(t, emulated.InfiniBand(0x11))
	conform(t, true)
}
