package odd

import (
	"math"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

func TestAtomicsAgreeWithCThreads(t *testing.T) {
	const times, all = 25_001, 4 * 25_001
	c := new(Counts)
	var group sync.WaitGroup
	for range 2 {
		group.Go(func() { assert.NoError(t, CountInC(c, times)) })
		group.Go(func() {
			for range times {
				CountAll(c)
			}
		})
	}
	group.Wait()
	n := int64(all)
	assert.Equal(t, Counts{Byte: uint8(n), Half: int16(-3 * n), Word: all, Locked: all, Wide: all<<32 + all, Last: unsafe.Pointer(c)}, *c)
}

func TestMacros(t *testing.T) {
	assert.Equal(t, int64(65538), ODD_VERSION(1, 2))
	assert.True(t, ODD_IS_ERROR(math.MaxUint64-99))
	assert.False(t, ODD_IS_ERROR(math.MaxUint32))
}
