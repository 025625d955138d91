//go:build linux

package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

func TestGoGenerateNeedsNoCompilerAndLeavesNoDiff(t *testing.T) {
	testenv.Include(t)
	repo, onlyGo := commitCheckout(t), t.TempDir()
	require.NoError(t, os.Symlink(testenv.Tool(t, "go"), filepath.Join(onlyGo, "go")))
	require.NoError(t, os.Remove(filepath.Join(repo.Path, "ibverbs_gen.go")))

	generate := repo.Command("go", "generate", "./...")
	if testing.Short() {
		// The checkout's command is compiled already, and the copy's is not.
		generate = repo.Command("go", "-C", testenv.Root(t), "run", "./cmd/genverbs", "generate", "-out", repo.Path)
	}
	generate.Env = append(generate.Env, "PATH="+onlyGo, "CC=", "CGO_ENABLED=")
	output, err := generate.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "(pinned)")
	assert.Empty(t, repo.Run("git", "status", "--porcelain"))
}
