package verbs_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs"
)

func growStack(depth int) byte {
	var frame [1024]byte
	if depth > 0 {
		frame[depth] = growStack(depth - 1)
	}
	return frame[depth/2]
}

func TestNewSGEKeepsItsBufferOffTheStack(t *testing.T) {
	var buffer [64]byte
	sge := verbs.NewSGE(buffer[8:], 7)
	growStack(1000)
	assert.Equal(t, verbs.SGE{Addr: uint64(uintptr(unsafe.Pointer(&buffer[8]))), Length: 56, LKey: 7}, sge)
}
