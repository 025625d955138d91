package main

import (
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
)

func TestAddressOnTheWire(t *testing.T) {
	for wire, endpoint := range map[string]ibverbs.Endpoint{
		"0000:000011:abcdef:00000000000000000000ffffc0000201\x00": {QPN: 0x11, PSN: 0xabcdef, GID: netip.MustParseAddr("192.0.2.1")},
		"0000:ffffff:000001:20010db8000000000000000000000001\x00": {QPN: 0xffffff, PSN: 1, GID: netip.MustParseAddr("2001:db8::1")},
		"01a2:000011:000000:00000000000000000000000000000000\x00": {LID: 0x1a2, QPN: 0x11},
	} {
		assert.Equal(t, wire, formatAddress(endpoint))
		got, err := readAddress(strings.NewReader(wire))
		require.NoError(t, err)
		assert.Equal(t, endpoint, got)
	}
}

func TestBadAddress(t *testing.T) {
	_, err := readAddress(strings.NewReader("0000:000011"))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	_, err = readAddress(strings.NewReader(strings.Repeat("GET / HTTP/1.1\r\n", 4)))
	assert.ErrorContains(t, err, "not a pingpong address")
}

// A client that got an answer would send to a queue pair that cannot receive.
func TestServerThatCannotConnectDoesNotAnswer(t *testing.T) {
	server, client := net.Pipe()
	refused := make(chan error, 1)
	go func() {
		defer server.Close()
		_, err := exchange(server, false, ibverbs.Endpoint{}, func(ibverbs.Endpoint) error { return assert.AnError })
		refused <- err
	}()
	_, err := exchange(client, true, ibverbs.Endpoint{}, func(ibverbs.Endpoint) error { return nil })
	assert.ErrorIs(t, err, io.EOF)
	assert.ErrorIs(t, <-refused, assert.AnError)
}
