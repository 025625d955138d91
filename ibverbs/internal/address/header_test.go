package address

import (
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseHeader(t *testing.T) {
	const (
		v4 = "456b0040 00004000 4011b63e c0000201 c0000202"
		v6 = "20010db8 00000000 00000000 45000001 20010db8 00000000 00000000 00000002"
	)
	addr := netip.MustParseAddr
	four := Header{From: addr("192.0.2.1"), To: addr("192.0.2.2"), TrafficClass: 0x68, OverUDP: true}
	for name, c := range map[string]struct {
		text string
		want Header
	}{
		"IPv4":                            {strings.Repeat("00", 20) + v4, four},
		"IPv4 after what looks like IPv6": {strings.Repeat("66", 20) + v4, four},
		"IPv6 with what looks like IPv4":  {"66b12345 00201140" + v6, Header{addr("2001:db8::4500:1"), addr("2001:db8::2"), 0x68, 0x12345, true}},
		"GRH":                             {"66b12345 00201b40" + v6, Header{addr("2001:db8::4500:1"), addr("2001:db8::2"), 0x6b, 0x12345, false}},
		"none":                            {strings.Repeat("00", 40), Header{}},
	} {
		raw, err := hex.DecodeString(strings.ReplaceAll(c.text, " ", ""))
		require.NoError(t, err)
		got, valid := ParseHeader((*[HeaderSize]byte)(raw))
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.want != Header{}, valid, name)
	}
}
