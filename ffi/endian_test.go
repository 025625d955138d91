package ffi

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBigEndianTypesHoldNetworkOrder(t *testing.T) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		t.Skip("big-endian CPUs are not supported")
	}
	v16, v32, v64 := ToBE16(0x0102), ToBE32(0x01020304), ToBE64(0x0102030405060708)
	assert.Equal(t, []byte{1, 2}, bytesOf(&v16))
	assert.Equal(t, []byte{1, 2, 3, 4}, bytesOf(&v32))
	assert.Equal(t, []byte{1, 2, 3, 4, 5, 6, 7, 8}, bytesOf(&v64))

	assert.Equal(t, uint16(0x0102), v16.Host())
	assert.Equal(t, uint32(0x01020304), v32.Host())
	assert.Equal(t, uint64(0x0102030405060708), v64.Host())

	assert.Equal(t, "0x102", v16.String())
	assert.Equal(t, "0x1020304", v32.String())
	assert.Equal(t, "0x102030405060708", v64.String())
}
