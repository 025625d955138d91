package verbs

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ffi"
)

func TestAGIDPrintsAsAnAddress(t *testing.T) {
	var g GID
	g.SetRaw([16]byte{0xfe, 0x80, 15: 1})
	assert.Equal(t, "fe80::1 fe80::1", fmt.Sprint(g, &g))
	g.SetRaw([16]byte{10: 0xff, 0xff, 192, 0, 2, 1})
	assert.Equal(t, "::ffff:192.0.2.1", g.String())
}

func TestAFlowFiltersPortIsInNetworkOrder(t *testing.T) {
	filter := FlowTCPUDPFilter{DstPort: ffi.ToBE16(4791)}
	assert.Equal(t, [4]byte{0x12, 0xb7}, ffi.Load[[4]byte](unsafe.Pointer(&filter)))
}

func TestAShortAtomicWriteIsRefused(t *testing.T) {
	const refusal = "ibv_wr_atomic_write: atomicWR is shorter than 8"
	assert.PanicsWithError(t, refusal, func() { WRAtomicWrite(new(QPEx), 1, 0, make([]byte, 7, 8)) })
	assert.PanicsWithError(t, refusal, func() { WRAtomicWriteDirect(nil, new(QPEx), 1, 0, make([]byte, 7, 8)) })
}
