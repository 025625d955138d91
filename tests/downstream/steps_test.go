//go:build linux

package downstream

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/markdown"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

var (
	fileLead = regexp.MustCompile("`([^`]+)`:\\s*$")
	prompt   = regexp.MustCompile(`(?m)^(\w*)\$ (.*)\n`)
)

// follow does what a page says in a fresh module, as far as the text end, and returns
// what its last block printed. A block of sh is run, and one of console must also print
// what it shows. Any other goes at the end of the file that is named just before it.
func follow(t *testing.T, page, end string) (d *scratch.Dir, output string) {
	steps, _, found := strings.Cut(scratch.Read(t, testenv.Root(t), "docs", page), end)
	require.True(t, found, "%s lacks %q", page, end)
	blocks, _ := markdown.Split(steps)
	d = scratch.NewEmptyModule(t, "example.com/app")
	for _, block := range blocks {
		switch block.Language {
		case "text":
		case "sh":
			output = d.Run("bash", "-euc", block.Code)
		case "console":
			output = session(d, prompt.FindAllStringSubmatch(block.Code, -1))
			require.Equal(t, prompt.ReplaceAllString(block.Code, ""), output)
		default:
			file := fileLead.FindStringSubmatch(block.Lead)
			require.NotNil(t, file, block.Lead)
			d.Append(file[1], block.Code)
		}
	}
	return d, output
}

// session runs a server and a client as two processes in the VM, the second once the first has printed a line.
func session(d *scratch.Dir, commands [][]string) (output string) {
	if commands[0][1] == "server" {
		return d.Run("go", "tool", "rxevm", "bash", "-euc", `exec 3< <($1); head -n 1 <&3; $2`, "bash", commands[0][2], commands[1][2])
	}
	for _, command := range commands {
		output += d.Run("bash", "-euc", command[2])
	}
	return output
}
