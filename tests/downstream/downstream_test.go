//go:build linux

package downstream

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

func withLibraries(t *testing.T) *scratch.Dir {
	testenv.Include(t)
	d := scratch.New(t)
	d.Env = append(d.Env, "LD_LIBRARY_PATH="+filepath.Join(testenv.Prefix(t, "65.0"), "lib"))
	return d
}

func TestVendorBinding(t *testing.T) {
	t.Parallel()
	d, root := withLibraries(t), testenv.Root(t)
	d.Copy(".", filepath.Join(root, "examples", "hnsdv"))
	d.Run("go", "mod", "edit", "-replace", scratch.ModulePath+"="+root)

	summary := d.Run("go", "generate")
	assert.Regexp(t, `\n  hnsdv +3 functions, 2 records, 3 enums, 6 constants\n$`, summary)
	if testing.Short() {
		return
	}
	testenv.Tool(t, "gcc")
	assert.Contains(t, d.Run("go", "tool", "genverbs", "verify", "-config", "hnsdv.toml"), runtime.GOARCH+": gcc agrees")
	assert.Contains(t, d.Run("go", "test", "-v"), "--- PASS: TestIsSupported")
}

func TestPythonEmitter(t *testing.T) {
	t.Parallel()
	python, d, root := testenv.Tool(t, "python3"), withLibraries(t), testenv.Root(t)
	saved := d.Run(scratch.Genverbs(t), "model", "-config", filepath.Join(root, "headers", "rules", "verbs.toml"))

	emit := d.Command(python, filepath.Join(root, "examples", "ctypes", "emit.py"), "verbs", runtime.GOARCH)
	emit.Stdin, emit.Stderr = strings.NewReader(saved), os.Stderr
	module, err := emit.Output()
	require.NoError(t, err)
	d.Write("verbs.py", string(module))
	d.Write("use.py", scratch.Read(t, "testdata", "use.py"))

	var wr verbs.SendWR
	rkey := unsafe.Offsetof(wr.WR) + unsafe.Offsetof(verbs.SendWRRDMA{}.RKey)
	assert.Equal(t, "remote access error\n10000\n"+fmt.Sprintln(unsafe.Sizeof(wr), rkey, unsafe.Sizeof(verbs.CQ{})), d.Run(python, "use.py"))
}
