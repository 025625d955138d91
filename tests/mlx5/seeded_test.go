//go:build linux && !nordma

package mlx5

import (
	"testing"

	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/tests/internal/seeded"
)

func TestInMemoryDeviceAgrees(t *testing.T) {
	seeded.Compare(t, emulated.Device(t), seeded.Difference{
		Case: seeded.LongWriteImm, Reason: "the emulated adapter moves whole messages, so it wants a receive before the first packet",
	})
}
