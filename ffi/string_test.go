package ffi

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGoStringCopiesUpToTheNUL(t *testing.T) {
	assert.Empty(t, GoString(nil))
	text := []byte("rxe0\x00rest")
	s := GoString(&text[0])
	text[0] = 0
	assert.Equal(t, "rxe0", s)
	assert.Empty(t, GoString(&text[0]))
}

func TestArrayStringNeedsNoNUL(t *testing.T) {
	assert.Equal(t, "ab", ArrayString([]byte("ab\x00c")))
	assert.Equal(t, "full", ArrayString([]byte("full")))
	assert.Empty(t, ArrayString(nil))
}

func TestCString(t *testing.T) {
	for _, s := range []string{"", "mlx5_0", "é"} {
		p, ok := CString(s)
		require.True(t, ok)
		assert.Equal(t, s+"\x00", string(unsafe.Slice(p, len(s)+1)))
	}
	p, ok := CString("a\x00b")
	assert.False(t, ok)
	assert.Nil(t, p)
}
