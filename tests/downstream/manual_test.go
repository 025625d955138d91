//go:build linux

package downstream

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

func TestTheManualFromInitToARunningProgram(t *testing.T) {
	t.Parallel()
	testenv.Include(t)
	lstopo := testenv.Tool(t, "lstopo-no-graphics")
	d, output := follow(t, "downstream.md", "\n## ")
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
