package ibverbs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

func rigOn(t *testing.T, host *ibverbstest.Host) *rig.Rig {
	t.Helper()
	device, err := host.Open()
	require.NoError(t, err)
	return rig.On(t, device)
}

func TestOneAllocationOutlivesAnyOfItsDevices(t *testing.T) {
	for _, size := range []int{100, 3 << 20} {
		hosts := ibverbstest.NewHosts(t, 3)
		first, second, third := rigOn(t, hosts[0]), rigOn(t, hosts[1]), rigOn(t, hosts[2])
		memory := first.Alloc(size, 0).Bytes()
		tail := memory[size-8:]
		copy(tail, "its end.")
		_, err := second.PD.Register(memory, ibverbs.RemoteWrite)
		require.NoError(t, err)
		last, err := third.PD.Register(tail, ibverbs.RemoteWrite)
		require.NoError(t, err)

		first.Close(first.Device)
		hosts[1].RemoveDevice()
		second.Close(second.Device)
		for range 8 { // none of these may get the same memory
			copy(third.Alloc(size, 0).Bytes()[size-8:], "another!")
		}
		qp, _ := third.RC()
		third.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: third.Text("the"), Remote: last.Remote()})
		assert.Equal(t, "the end.", string(tail))
		third.Close(last)
		assert.Equal(t, make([]byte, 8), tail, "it is freed with its last region")
	}
}
