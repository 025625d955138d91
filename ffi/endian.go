package ffi

import (
	"math/bits"
	"strconv"
)

// Every supported CPU is little-endian, so conversion is always a swap.

// BE16 is a 16-bit integer in network byte order, C's __be16.
type BE16 uint16

// BE32 is a 32-bit integer in network byte order, C's __be32.
type BE32 uint32

// BE64 is a 64-bit integer in network byte order, C's __be64.
type BE64 uint64

// ToBE16 converts v from host order.
func ToBE16(v uint16) BE16 { return BE16(bits.ReverseBytes16(v)) }

// ToBE32 converts v from host order.
func ToBE32(v uint32) BE32 { return BE32(bits.ReverseBytes32(v)) }

// ToBE64 converts v from host order.
func ToBE64(v uint64) BE64 { return BE64(bits.ReverseBytes64(v)) }

// Host converts v to host order.
func (v BE16) Host() uint16 { return bits.ReverseBytes16(uint16(v)) }

// Host converts v to host order.
func (v BE32) Host() uint32 { return bits.ReverseBytes32(uint32(v)) }

// Host converts v to host order.
func (v BE64) Host() uint64 { return bits.ReverseBytes64(uint64(v)) }

// String gives the host-order value in hexadecimal.
func (v BE16) String() string { return hexadecimal(uint64(v.Host())) }

// String gives the host-order value in hexadecimal.
func (v BE32) String() string { return hexadecimal(uint64(v.Host())) }

// String gives the host-order value in hexadecimal.
func (v BE64) String() string { return hexadecimal(v.Host()) }

func hexadecimal(v uint64) string { return "0x" + strconv.FormatUint(v, 16) }
