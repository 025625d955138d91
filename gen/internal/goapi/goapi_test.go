package goapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRead(t *testing.T) {
	api, err := Read(map[string][]byte{
		"a.go": []byte(`package p
			type Flags uint32
			const (
				A Flags = 1
				B = 2
				c = 3
			)
			type hidden struct{ X int }
			func (hidden) Y() {}
			func (w *WC) Imm() uint32 { return 0 }
			func Poll(a, b *WC, _ ...int) (n int, err error) { return }`),
		"a_amd64.go": []byte("package p; type WC struct { ID, Len uint64; Pad [4]byte; _, x int }"),
		"a_arm64.go": []byte("package p; type WC struct { ID, Len uint64; Pad [8]byte }"),
	})
	require.NoError(t, err)
	assert.Equal(t, API{
		"Flags": "type uint32", "A": "const Flags", "B": "const",
		"WC": "type struct", "WC.ID": "uint64", "WC.Len": "uint64", "WC.Pad": "[4]byte or [8]byte", "WC.Imm": "func() uint32",
		"Poll": "func(*WC, *WC, ...int) (int, error)",
	}, api)

	_, err = Read(map[string][]byte{"bad.go": []byte("package p\nfunc")})
	assert.ErrorContains(t, err, "bad.go:2")
}
