//go:build !linux || android || nordma || !(amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package ffi

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi/internal/native"
)

func TestEverythingIsUnsupportedAndSaysWhy(t *testing.T) {
	require.NotEmpty(t, native.Unsupported)
	library := NewLibrary("libc.so.6")
	_, pathErr := library.Path()
	_, symbolErr := library.Symbol("getpid").Resolve()
	_, stackErr := NewStack()
	for _, err := range []error{library.Load(), pathErr, symbolErr, stackErr} {
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, native.Unsupported)
	}
	assert.False(t, HasDirect)
	assert.PanicsWithValue(t, "ffi: "+native.Unsupported, func() { Direct3(nil, 1, 0, 0, 0) })
}
