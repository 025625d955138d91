package hostmem

import (
	"bytes"
	"math"
	"math/bits"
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
		m, err := Map(size, Reserved)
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
	m, err := Map(hugePage+1, Sparse)
	require.NoError(t, err)
	defer m.Free()
	assert.False(t, m.Huge)
	assert.Equal(t, hugePage+os.Getpagesize(), len(m.Bytes))
}

func TestMapRefusesImpossibleSizes(t *testing.T) {
	for size, want := range map[int]error{0: unix.EINVAL, -1: unix.EINVAL, math.MaxInt: unix.EINVAL, math.MaxInt - hugePage: unix.ENOMEM} {
		m, err := Map(size, Reserved)
		assert.ErrorIs(t, err, want, "%d bytes", size)
		assert.Nil(t, m.Bytes)
		m.Free()
	}
}

func TestFreedMemoryIsZerosAndDoesNotFault(t *testing.T) {
	m, err := Map(3*os.Getpagesize(), Reserved)
	require.NoError(t, err)
	copy(m.Bytes, bytes.Repeat([]byte{0xff}, len(m.Bytes)))
	m.Free()
	assert.True(t, zeroed(m.Bytes))
	m.Bytes[len(m.Bytes)-1] = 1
}

func mappingCount(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return bytes.Count(maps, []byte("\n"))
}

func TestNoAddressIsUsedAgain(t *testing.T) {
	for _, size := range []int{1, hugePage / 2, hugePage + 1} {
		before, seen := mappingCount(t), map[uintptr][]byte{}
		for range 20 * quarantineCount {
			m, err := Map(size, Sparse)
			require.NoError(t, err)
			require.Nil(t, seen[start(m.Bytes)])
			seen[start(m.Bytes)], m.Bytes[0] = m.Bytes[:1], 1
			m.Free()
		}
		for _, stale := range seen {
			require.Zero(t, stale[0])
		}
		assert.Less(t, mappingCount(t)-before, 200, "mappings left by regions of %d bytes", size)
	}
}

func TestRetiredAddressSpaceIsBounded(t *testing.T) {
	const size = math.MaxInt >> (bits.UintSize/2 - 4) // 32 GiB
	for range 8192 {
		m, err := Map(size, Sparse)
		require.NoError(t, err, "after more than the whole address space")
		m.Free()
	}
}

func TestMemoryLastsUntilItsLastReference(t *testing.T) {
	for _, size := range []int{100, hugePage + 100} {
		m, err := Map(size, Reserved)
		require.NoError(t, err)
		m.Bytes[0] = 1
		first, second := Retain(m.Bytes[size-1:]), Retain(m.Bytes)
		m.Free()
		second()
		assert.EqualValues(t, 1, m.Bytes[0])
		first()
		assert.Zero(t, m.Bytes[0])

		m.Bytes[0] = 2
		Retain(m.Bytes)()
		assert.EqualValues(t, 2, m.Bytes[0], "memory is freed once")
	}
	heap := []byte{1}
	Retain(heap)()
	assert.EqualValues(t, 1, heap[0])
}

func TestHolesBetweenSmallMappingsCostNoMapping(t *testing.T) {
	before := mappingCount(t)
	mappings := make([]Mapping, 140_000)
	for i := range mappings {
		var err error
		mappings[i], err = Map(1+i%3*os.Getpagesize(), Reserved)
		require.NoError(t, err)
	}
	for first := range 2 {
		for i := first; i < len(mappings); i += 2 {
			mappings[i].Free()
		}
		assert.Less(t, mappingCount(t)-before, 200)
	}
}

func TestSmallMappingsDoNotOverlap(t *testing.T) {
	var mappings []Mapping
	for i := range 40 {
		m, err := Map(1+i*i*1300, Reserved)
		require.NoError(t, err)
		defer m.Free()
		copy(m.Bytes, bytes.Repeat([]byte{byte(i)}, len(m.Bytes)))
		mappings = append(mappings, m)
	}
	for i, m := range mappings {
		assert.Equal(t, len(m.Bytes), bytes.Count(m.Bytes, []byte{byte(i)}))
	}
}

func TestInspect(t *testing.T) {
	const maps = `1000-2000 rw-p 00000000 00:00 0
2000-3000 r--s 00000000 08:01 12 /data
4000-5000 ---p 00000000 00:00 0
5000-6000 rw-p 00000000 00:0f 9 /anon_hugepage (deleted)
`
	for span, want := range map[[2]uint64]Kind{
		{0x1000, 0x2000}: {},
		{0x1fff, 0x2001}: {ReadOnly: true, Shared: true},
		{0x3000, 0x3001}: {Inaccessible: true},
		{0x4000, 0x4001}: {Inaccessible: true, ReadOnly: true},
		{0x5000, 0x6001}: {Inaccessible: true, Huge: true},
	} {
		assert.Equal(t, want, inspect(maps, span[0], span[1]), "%x", span)
	}
	assert.Zero(t, Inspect(make([]byte, 1<<20)))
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
