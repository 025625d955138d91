package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOptions(t *testing.T) {
	var stderr strings.Builder
	o, err := parseOptions(strings.Fields("-cvV -a 2001:db8::1 -C 3"), &stderr)
	require.NoError(t, err)
	assert.Equal(t, options{client: true, verbose: true, validate: true, host: "2001:db8::1", port: 7174, count: 3, size: 64}, o)
	assert.Equal(t, "[2001:db8::1]:7174", o.address())
	assert.Empty(t, stderr.String())
}

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"":            "one of -s and -c",
		"-s -c":       "one of -s and -c",
		"-c":          "the server's address",
		"-c host":     `unexpected "host"`,
		"-s -S 22":    "-S is 22",
		"-s -S 65536": "-S is 65536",
		"-s -p 0":     "-p is 0",
		"-s -C -1":    "-C is -1",
		"-s -x":       "-x",
	} {
		var stderr strings.Builder
		_, err := parseOptions(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), want, args)
	}
}
