//go:build linux

package translation

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/headers"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

func TestGeneratedCodeRuns(t *testing.T) {
	gcc := testenv.Tool(t, "gcc")
	rules, err := gen.ReadRules("testdata/odd.toml")
	require.NoError(t, err)
	m, err := gen.Load(gen.Config{Release: &headers.Release{FS: os.DirFS("testdata/c")}, Rules: []*gen.Rules{rules}})
	require.NoError(t, err)
	files, err := gen.Emit(m)
	require.NoError(t, err)

	d := scratch.NewModule(t, "odd")
	require.NoError(t, files.Write(d.Path))
	d.Copy("c", "testdata/c")
	d.Run(gcc, "-shared", "-fPIC", "-fwrapv", "-Wl,--version-script=c/versions.map", "-o", "c/libodd.so.1", "c/library.c", "c/linkage.c", "c/access.c", "c/defaults.c")
	for _, name := range []string{"flow_test.go", "rules_test.go", "linkage_test.go", "access_test.go", "access_amd64_test.go", "defaults_test.go"} {
		d.Write(name, scratch.Read(t, "testdata", name))
	}
	d.Env = append(d.Env, "LD_LIBRARY_PATH="+filepath.Join(d.Path, "c"))
	out := d.Run("go", "test", "-v", "-vet=off", "-count=1", ".")
	assert.Contains(t, out, "--- PASS: TestControlFlow")
	assert.Contains(t, out, "--- PASS: TestConventions")
	assert.Contains(t, out, "--- PASS: TestCallsThroughAStruct")
	if !testing.Short() {
		d.Run("go", "vet", ".")
	}
}
