//go:build linux

package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/headers"
	"github.com/genverbs/verbs/internal/cachedir"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// fakeGH keeps its calls and the pull request beside itself.
const fakeGH = `#!/usr/bin/env bash
cd "$(dirname "$0")"
case "$1 $2" in
"pr list") [[ -e body ]] && echo 1 || echo 0 ;;
"pr create") cat >body; echo "$*" >>calls ;;
*) echo "$*" >>calls ;;
esac
`

// The weekly workflow's script, in a checkout that was moved back by one release.
func TestANewReleaseIsProposedOnce(t *testing.T) {
	testenv.Include(t)
	cached, err := cachedir.Path("headers", "64.0")
	require.NoError(t, err)
	if _, err := os.Stat(cached); err != nil {
		testenv.Skip(t, "the headers of rdma-core 64.0 are not cached; run `make deps`")
	}
	repo, gh, origin, pinned := commitCheckout(t), scratch.New(t), t.TempDir(), headers.Pinned().Version
	gh.Write("gh", fakeGH)
	require.NoError(t, os.Chmod(filepath.Join(gh.Path, "gh"), 0o755))
	repo.Env = append(repo.Env, "PATH="+gh.Path+":"+os.Getenv("PATH"))
	repo.Run("git", "config", "user.name", "test")
	repo.Run("git", "config", "user.email", "test@example.com")
	repo.Run("git", "init", "--quiet", "--bare", origin)
	repo.Run("git", "remote", "add", "origin", origin)
	repo.Run("go", "run", "./cmd/genverbs", "update", "64.0")
	repo.Run("git", "commit", "--quiet", "--all", "--message", "go back")

	// The checkout stands in for rdma-core's repository too.
	propose := func(status int, tags ...string) string {
		for _, tag := range tags {
			repo.Run("git", "tag", tag)
		}
		return repo.Exits(status, "bash", "scripts/propose-update", repo.Path)
	}
	propose(1)
	assert.Equal(t, "rdma-core 64.0 is the newest release\n", propose(0, "v9.0", "v64.0", "v999.0-rc1"))
	repo.Write("stray", "")
	propose(1, "v"+pinned)
	require.NoError(t, os.Remove(filepath.Join(repo.Path, "stray")))
	assert.NoFileExists(t, filepath.Join(gh.Path, "calls"))

	propose(0)
	branch := "rdma-core-" + pinned
	assert.Empty(t, repo.Run("git", "diff", "--stat", gitVersion, "origin/"+branch), "the branch has today's pin and bindings")
	body := scratch.Read(t, gh.Path, "body")
	assert.Contains(t, body, "\n    rdma-core 64.0 -> "+pinned+"\n")
	assert.Contains(t, body, "\n      + function ibv_create_comp_cntr (CreateCompCntr)\n")

	repo.Run("git", "switch", "--quiet", "-")
	assert.Contains(t, propose(0), "has been proposed already")
	assert.Equal(t, "pr create --head "+branch+" --title Update to rdma-core "+pinned+" --body-file -\nworkflow run ci.yml --ref "+branch+"\n",
		scratch.Read(t, gh.Path, "calls"))
}
