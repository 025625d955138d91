package ffi

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressAndStoreSendLocalsToTheHeap(t *testing.T) {
	var address uintptr
	assert.EqualValues(t, 1, testing.AllocsPerRun(10, func() {
		var local [64]byte
		address = Address(unsafe.Pointer(&local))
	}))
	assert.EqualValues(t, 1, testing.AllocsPerRun(10, func() {
		var local [64]byte
		Store(unsafe.Pointer(&address), &local)
	}))
	assert.Zero(t, testing.AllocsPerRun(10, func() { Store(unsafe.Pointer(&address), uintptr(1)) }))
}

func TestPointerUndoesAddress(t *testing.T) {
	p := new(int)
	assert.Same(t, p, (*int)(Pointer(Address(unsafe.Pointer(p)))))
}

func TestLoadAndStoreAtAnyAlignment(t *testing.T) {
	v := uint64(0x0102030405060708)
	for offset := range 9 {
		got := bytes.Repeat([]byte{0xee}, 17)
		want := bytes.Clone(got)
		copy(want[offset:], bytesOf(&v))
		Store(unsafe.Pointer(&got[offset]), v)
		assert.Equal(t, want, got)
		assert.Equal(t, v, Load[uint64](unsafe.Pointer(&got[offset])))
	}
}

func TestBitfieldsAgreeWithOneBitAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for offset := range uint(24) {
		for width := uint(1); width <= 64; width++ {
			got := make([]byte, 12)
			for i := range got {
				got[i] = byte(random.Uint32())
			}
			want, v := bytes.Clone(got), random.Uint64()
			for bit := range width {
				at := offset + bit
				want[at/8] = want[at/8]&^(1<<(at%8)) | byte(v>>bit&1)<<(at%8)
			}
			StoreBits(unsafe.Pointer(&got[0]), offset, width, v)
			require.Equal(t, want, got, "offset %d, width %d", offset, width)
			require.Equal(t, v<<(64-width)>>(64-width), LoadBits(unsafe.Pointer(&got[0]), offset, width))
		}
	}
}
