package ffi

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnsupportedErrorSaysWhatIsMissing(t *testing.T) {
	for want, err := range map[string]*UnsupportedError{
		"not supported: cannot load l.so: EOF":                                {Library: "l.so", Err: io.EOF},
		"f: not supported: cannot load l.so: EOF":                             {Library: "l.so", Symbol: "f", Err: io.EOF},
		"f: not supported: the installed l.so lacks this symbol":              {Library: "l.so", Symbol: "f"},
		"f: not supported: the installed l.so lacks version V of this symbol": {Library: "l.so", Symbol: "f", Version: "V"},
	} {
		assert.EqualError(t, err, want)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.Equal(t, err.Err != nil, errors.Is(err, io.EOF))
	}
}
