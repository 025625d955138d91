package odd

import (
	"errors"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
)

func TestAKeptStringIsTheCallersMemory(t *testing.T) {
	var r Request
	path, _ := ffi.CString("/a/path")
	PrepareOpen(&r, path)
	runtime.GC()
	assert.Equal(t, uint64(uintptr(unsafe.Pointer(path))), r.Address)
	assert.Equal(t, int32(7), must(RequestLength(&r)))
	runtime.KeepAlive(path)
}

func TestAFunctionWithoutARuleReturnsCsValue(t *testing.T) {
	assert.Equal(t, int32(1), must(Submit()))
}

func TestAStatusEnumIsAnErrorWithItsName(t *testing.T) {
	require.NoError(t, Start(0))
	failure, ok := errors.AsType[*ffi.Error](Start(1))
	require.True(t, ok)
	assert.Equal(t, ODD_NO_DEVICE, Status(failure.Code))
	assert.EqualError(t, failure, "odd_start: ODD_NO_DEVICE")
}

func TestAFieldInNetworkOrder(t *testing.T) {
	assert.Equal(t, int32(4791), must(RequestPort(&Request{Port: ffi.ToBE16(4791)})))
	r := Request{Ip: [4]ffi.BE32{ffi.ToBE32(7), ffi.ToBE32(1)}}
	assert.Equal(t, uint32(1<<24), SwapIp(&r, 1))
	assert.Equal(t, uint32(7), r.Ip[1].Host())
}

func TestAMacrosArgumentStaysWhole(t *testing.T) {
	assert.EqualValues(t, 1, ODD_HIGH(0x100000000))
	assert.EqualValues(t, uint32(0xffffffff), ODD_HIGH(0xffffffff00000000))
	assert.EqualValues(t, 15, ODD_TOP(0xf0000000))
	assert.EqualValues(t, -1, ODD_TOP(-1))
}

func TestSymbolsAreThoseThatCCalls(t *testing.T) {
	assert.Equal(t, int64(1), must(Revision()))
	assert.Equal(t, int32(203), must(Setup(3)))
}

func TestBitCounts(t *testing.T) {
	assert.Equal(t, int32(1), IsRiff(0x52494646))
	for _, v := range []uint64{0, 1, 6, 1 << 31, 1<<32 - 1, 1 << 32, 0xf0f0 << 40, 1<<63 - 1, 1 << 63, 1<<64 - 1} {
		assert.Equal(t, must(BitCountsInC(v)), BitCounts(v), "%#x", v)
	}
}

func TestAVaListPassesThroughGo(t *testing.T) {
	logger := must(NewLogFn(func(_ *byte, list unsafe.Pointer) int32 { return must(FirstOf(list)) }))
	defer logger.Close()
	assert.Equal(t, int32(42), must(Log(logger.Func())))
}

func TestCallsThroughAStruct(t *testing.T) {
	net := must(Plugin())
	assert.Equal(t, int32(4), must(NetDevices(net)))
	assert.NoError(t, NetSend(net, []byte("abc"), 3))
	assert.EqualError(t, NetSend(net, []byte("abcd"), 3), "odd_net_t.send: ODD_NO_DEVICE")
	assert.Equal(t, int64(-600), must(NetScale(net, -3, 200)))
	assert.ErrorIs(t, NetOptional(net), errors.ErrUnsupported)
}
