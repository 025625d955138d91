package odd

import (
	"errors"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ffi"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func second[T any](_ T, err error) error { return err }

func TestConventions(t *testing.T) {
	const busy, perm = int32(syscall.EBUSY), int32(syscall.EPERM)
	for name, err := range map[string]error{
		"odd_errno":         Errno(busy, perm),
		"odd_minus_one":     MinusOne(-1, busy),
		"odd_code":          Code(-4, busy),
		"odd_value":         second(Value(-1, busy)),
		"odd_count":         second(Count(-busy, perm)),
		"odd_count_or_code": second(CountOrCode(-2, busy)),
		"odd_poll":          second(Poll(busy, perm)),
		"odd_null":          second(Null(0, busy)),
	} {
		assert.ErrorIs(t, err, syscall.EBUSY, name)
		assert.ErrorContains(t, err, name+":")
	}
	assert.ErrorIs(t, Errno(-busy, 0), syscall.EBUSY)
	assert.Equal(t, -4, Code(-4, 0).(*ffi.Error).Code)

	// A success may leave errno set.
	assert.NoError(t, errors.Join(Errno(0, busy), MinusOne(0, busy), Code(0, busy)))
	assert.Equal(t, []int{0, 3, 4}, []int{must(Value(0, busy)), must(Count(3, busy)), must(CountOrCode(4, busy))})
	assert.True(t, must(Poll(0, busy)))
	assert.False(t, must(Poll(int32(syscall.ENOENT), busy)))
	assert.EqualValues(t, 9, must(Null(1, busy)).Count)
}

func TestParameters(t *testing.T) {
	assert.EqualValues(t, 6, must(Sum([]uint32{1, 2, 3})))
	assert.Zero(t, must(Sum(nil)))
	assert.EqualError(t, second(Sum(make([]uint32, 256))), "odd_sum: items is too long")
	assert.EqualValues(t, 1200+unsafe.Sizeof(List{}), must(Bytes(make([]uint32, 3), nil)))

	assert.EqualValues(t, 5, must(Length("abc", "de")))
	assert.EqualValues(t, 100, must(Length("", "")))
	assert.EqualError(t, second(Length("a\x00b", "")), "odd_length: text holds a NUL")
	assert.Equal(t, "odd", must(Name()))
	assert.Equal(t, []uint32{4, 5, 6}, must(Table()))

	bits, yes, context, err := Outs()
	require.NoError(t, err)
	assert.Equal(t, ODD_FOUR, bits)
	assert.True(t, yes)
	assert.Equal(t, ffi.UserData(7), context)

	assert.Equal(t, int64(-1+255-3+65535-5+1<<31-7-8+1<<32-1), must(Many(-1, 255, -3, 65535, -5, 1<<31, -7, -8, 1<<32-1)))
}

func TestSymbols(t *testing.T) {
	assert.EqualValues(t, 1, must(Versioned()))
	assert.ErrorIs(t, Absent(), errors.ErrUnsupported)
	assert.ErrorContains(t, Absent(), "odd_absent")
}

func TestSlots(t *testing.T) {
	list := &new(struct {
		List
		room [2]uint16
	}).List
	assert.ErrorIs(t, second(MeasureTwice(list)), errors.ErrUnsupported)
	assert.PanicsWithError(t, "odd_touch: not supported: the provider left odd_list.touch unset", func() { Touch(list) })

	require.NoError(t, Fill(list))
	list.SetItems(make([]uint32, 21))
	assert.Panics(t, func() { list.SetItems(make([]uint32, 256)) })
	stack := must(ffi.NewStack())
	defer stack.Close()
	assert.Equal(t, 42, must(MeasureTwice(list)))
	assert.Equal(t, 42, must(MeasureTwiceDirect(stack, list)))
	TouchDirect(stack, list)
	assert.Equal(t, []uint16{0, 77}, list.Tail(2))
	assert.Nil(t, list.Tail(0))
}

func TestNames(t *testing.T) {
	assert.Equal(t, "*/ \"\n`", ODD_QUOTE)
	for want, got := range map[string]string{
		"ODD_RED": ODD_RED.String(), "ODD_GREEN": ODD_LIME.String(), "Color(-9)": Color(-9).String(),
		"0": Bits(0).String(), "ODD_BOTH": (ODD_ONE | ODD_TWO).String(), "ODD_ONE|ODD_FOUR|0x80": Bits(0x85).String(),
	} {
		assert.Equal(t, want, got)
	}
}
