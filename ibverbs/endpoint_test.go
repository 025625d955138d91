package ibverbs

import (
	"encoding/hex"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
)

// Peers of different releases exchange these bytes.
func TestEndpointFormat(t *testing.T) {
	for text, endpoint := range map[string]Endpoint{
		"010510123400abcdef0011223389abcdef00000000000000000000ffffc0000201": {
			GID: netip.MustParseAddr("192.0.2.1"), LID: 0x1234, QPN: 0xabcdef, PSN: 0x112233, QKey: 0x89abcdef, MTU: verbs.IBV_MTU_4096, MaxReads: 16,
		},
		"010000000700000001000000000000000000000000000000000000000000000000":                 {LID: 7, QPN: 1},
		"0200000007000000010000000000000000000000000000000000000000000000001122334455667788": {LID: 7, QPN: 1, DCKey: 0x1122334455667788},
	} {
		data, err := endpoint.MarshalBinary()
		require.NoError(t, err)
		assert.Equal(t, text, hex.EncodeToString(data))
		var got Endpoint
		require.NoError(t, got.UnmarshalBinary(data))
		assert.Equal(t, endpoint, got)
	}
}

func TestBadEndpointChangesNothing(t *testing.T) {
	rest := make([]byte, 31)
	for want, data := range map[string][]byte{
		"33 bytes, not 0":  nil,
		"33 bytes, not 34": append([]byte{1, 0, 0}, rest...),
		"41 bytes, not 33": append([]byte{2, 0}, rest...),
		"format 3":         append([]byte{3, 0}, rest...),
		"MTU":              append([]byte{1, 6}, rest...),
	} {
		got := Endpoint{QPN: 7}
		assert.ErrorContains(t, got.UnmarshalBinary(data), want)
		assert.Equal(t, Endpoint{QPN: 7}, got)
	}
}
