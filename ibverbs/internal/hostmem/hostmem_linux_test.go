package hostmem

import (
	"bytes"
	"math"
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func zeroed(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

func TestMap(t *testing.T) {
	page := os.Getpagesize()
	for _, size := range []int{1, page, page + 1, hugePage, hugePage + 1} {
		m, err := Map(size, false)
		require.NoError(t, err)
		unit := page
		if m.Huge {
			unit = hugePage
			assert.GreaterOrEqual(t, size, hugePage)
		}
		assert.Zero(t, uintptr(unsafe.Pointer(&m.Bytes[0]))%uintptr(unit), "alignment of %d bytes", size)
		assert.Zero(t, len(m.Bytes)%unit)
		assert.True(t, size <= len(m.Bytes) && len(m.Bytes) < size+unit, "%d bytes for %d", len(m.Bytes), size)
		assert.True(t, zeroed(m.Bytes))
		m.Free()
	}
}

func TestSparseMemoryHasSmallPages(t *testing.T) {
	m, err := Map(hugePage+1, true)
	require.NoError(t, err)
	defer m.Free()
	assert.False(t, m.Huge)
	assert.Equal(t, hugePage+os.Getpagesize(), len(m.Bytes))
}

func TestMapRefusesImpossibleSizes(t *testing.T) {
	for size, want := range map[int]error{0: unix.EINVAL, -1: unix.EINVAL, math.MaxInt: unix.EINVAL, math.MaxInt - hugePage: unix.ENOMEM} {
		m, err := Map(size, false)
		assert.ErrorIs(t, err, want, "%d bytes", size)
		assert.Nil(t, m.Bytes)
		m.Free()
	}
}

func TestFreedMemoryIsZerosAndDoesNotFault(t *testing.T) {
	m, err := Map(3*os.Getpagesize(), false)
	require.NoError(t, err)
	copy(m.Bytes, bytes.Repeat([]byte{0xff}, len(m.Bytes)))
	m.Free()
	assert.True(t, zeroed(m.Bytes))
	m.Bytes[len(m.Bytes)-1] = 1
}

func TestQuarantineIsBounded(t *testing.T) {
	mappings := make([]Mapping, quarantineCount+1)
	for i := range mappings {
		var err error
		mappings[i], err = Map(1, false)
		require.NoError(t, err)
	}
	for _, m := range mappings {
		m.Free()
	}
	// msync fails on addresses that are not mapped.
	assert.ErrorIs(t, unix.Msync(mappings[0].Bytes, unix.MS_ASYNC), unix.ENOMEM)
	assert.NoError(t, unix.Msync(mappings[1].Bytes, unix.MS_ASYNC))
	assert.EqualValues(t, quarantineCount*os.Getpagesize(), quarantine.bytes)
}

func TestLockLimit(t *testing.T) {
	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &before))
	t.Cleanup(func() { assert.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &before)) })
	for _, soft := range []uint64{min(4096, before.Max), before.Max} {
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: soft, Max: before.Max}))
		limit, limited := LockLimit()
		assert.Equal(t, soft, limit)
		assert.Equal(t, soft != unix.RLIM_INFINITY, limited)
	}
}
