//go:build linux

package downstream

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/markdown"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// The page's first section is followed to the letter: each block of shell is run,
// and any other goes at the end of the file that is named just before it.
func TestTheManualFromInitToARunningProgram(t *testing.T) {
	t.Parallel()
	testenv.Include(t)
	lstopo := testenv.Tool(t, "lstopo-no-graphics")
	steps, _, _ := strings.Cut(scratch.Read(t, testenv.Root(t), "docs", "downstream.md"), "\n## ")
	blocks, _ := markdown.Split(steps)
	require.Contains(t, blocks[0].Code, "genverbs init")

	d := scratch.NewModule(t, "example.com/app")
	var output string
	for _, block := range blocks {
		if block.Language == "sh" {
			output = d.Run("bash", "-euc", block.Code)
			continue
		}
		file := regexp.MustCompile("`([^`]+)`:\\s*$").FindStringSubmatch(block.Lead)
		require.NotNil(t, file, block.Lead)
		d.Append(file[1], block.Code)
	}
	cores := strings.Count(d.Run(lstopo, "--only", "core"), "\n")
	assert.Contains(t, output, "gcc agrees")
	assert.True(t, strings.HasSuffix(output, "\n"+strconv.Itoa(cores)+" <nil>\n"), output)
}

func TestInitSharesTheTypesOfRDMACore(t *testing.T) {
	t.Parallel()
	testenv.Include(t)
	testenv.Tool(t, "gcc")
	d, genverbs := scratch.NewModule(t, "example.com/app"), scratch.Genverbs(t)
	d.Run(genverbs, "init", "-package", "hns", "-library", "libhns.so.1", "infiniband/hnsdv.h")
	assert.Regexp(t, `headers = \["infiniband/hnsdv.h"\]\n(.*\n)*uses = \["verbs"\]\nprefixes = \["hnsdv_"\]`, scratch.Read(t, d.Path, "hns.toml"))
	d.Run(genverbs, "generate", "-config", "hns.toml")
	assert.Contains(t, scratch.Read(t, d.Path, "hns_gen.go"), "func CreateQP(context *verbs.Context,")
	d.Run("go", "build", ".")
}
