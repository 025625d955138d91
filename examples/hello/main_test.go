package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tests/device/cm runs the program with an address.
func Example() {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = os.Args[:1]
	main()
	// Output:
	// no address given: using the in-memory device at 192.0.2.1
	// received "hello over RDMA"
}

func TestREADMEQuotesThisProgram(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	_, sample, _ := strings.Cut(string(readme), "```go\n")
	sample, _, _ = strings.Cut(sample, "```")
	require.Contains(t, sample, "cm.Dial")
	rest := string(source)
	for line := range strings.Lines(sample) {
		_, after, found := strings.Cut(rest, line)
		assert.True(t, found, "main.go lacks this line, or has it earlier: %s", line)
		rest = after
	}
}
