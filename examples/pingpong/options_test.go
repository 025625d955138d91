package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOptions(t *testing.T) {
	o, err := parseOptions(strings.Fields("-d rxe0 -g 1 -p 2 -s 3 -n 4 -r 5 -e localhost"), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, options{device: "rxe0", host: "localhost", gidIndex: 1, port: 2, size: 3, count: 4, depth: 5, events: true}, o)
}

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"-p 65536":     "-p is 65536",
		"-s 0":         "-s is 0",
		"-n -1":        "-n is -1",
		"-r 0":         "-r is 0",
		"-g 256":       "-g is 256",
		"-s big":       `"big"`,
		"-x":           "-x",
		"localhost -e": "flags come first",
	} {
		var stderr strings.Builder
		_, err := parseOptions(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), want)
	}
}
