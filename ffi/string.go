package ffi

import (
	"bytes"
	"strings"
	"unsafe"
)

// GoString copies the NUL-terminated string at p. A nil p gives "".
func GoString(p *byte) string {
	if p == nil {
		return ""
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}

// ArrayString copies the text in a C char array, up to its first NUL.
func ArrayString(array []byte) string {
	text, _, _ := bytes.Cut(array, []byte{0})
	return string(text)
}

// CString returns a NUL-terminated copy of s in Go memory. It reports false
// if s holds a NUL, which C would take for its end.
func CString(s string) (*byte, bool) {
	if strings.IndexByte(s, 0) >= 0 {
		return nil, false
	}
	b := make([]byte, len(s)+1)
	copy(b, s)
	return &b[0], true
}
