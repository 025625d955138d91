//go:build linux

package install

import (
	"bytes"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// Each route has a version that the other lacks, so neither can stand in.
const (
	gitVersion = "v1.0.0"
	zipVersion = "v1.0.1"
)

var gitEnv = []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}

// commitCheckout returns a new repository that holds the checkout's files, less
// those that git ignores.
func commitCheckout(t *testing.T) *scratch.Dir {
	git, root, repo := testenv.Tool(t, "git"), testenv.Root(t), scratch.New(t)
	repo.Env = append(repo.Env, gitEnv...)
	repo.Run(git, "init", "--quiet")
	for name := range strings.SplitSeq(repo.Run(git, "--work-tree", root, "ls-files", "-z", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Lstat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			repo.Write(name, scratch.Read(t, root, name))
		} else if err != nil {
			require.ErrorIs(t, err, fs.ErrNotExist)
		}
	}
	repo.Run(git, "add", ".")
	repo.Run(git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "test")
	repo.Run(git, "tag", gitVersion)
	return repo
}

// throughGit returns the environment in which the go command clones repo.
func throughGit(repo *scratch.Dir, dependencies string) []string {
	return append([]string{
		"GOPROXY=" + dependencies, "GONOPROXY=" + scratch.ModulePath, "GOVCS=*:git",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + fileURL(repo.Path) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + scratch.ModulePath,
	}, gitEnv...)
}

// throughZip returns the environment in which it gets a zip of repo from a proxy.
func throughZip(t *testing.T, repo *scratch.Dir, dependencies string) []string {
	var archive bytes.Buffer
	require.NoError(t, zip.CreateFromDir(&archive, module.Version{Path: scratch.ModulePath, Version: zipVersion}, repo.Path))
	proxy, dir := scratch.New(t), scratch.ModulePath+"/@v/"
	proxy.Write(dir+"list", zipVersion+"\n")
	proxy.Write(dir+zipVersion+".info", `{"Version": "`+zipVersion+`"}`)
	proxy.Write(dir+zipVersion+".mod", scratch.Read(t, repo.Path, "go.mod"))
	proxy.Write(dir+zipVersion+".zip", archive.String())
	return []string{"GOPROXY=" + fileURL(proxy.Path) + "," + dependencies, "GONOPROXY=none"}
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
