//go:build linux

package install

import (
	"debug/buildinfo"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

func TestInstall(t *testing.T) {
	testenv.Include(t)
	repo, dependencies := commitCheckout(t), scratch.DependencyProxy(t)
	// The routes share a module cache, so that dependencies are compiled once.
	shared := []string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -buildvcs=false"}

	for _, route := range []struct {
		name, version string
		env           []string
	}{
		{"git", gitVersion, throughGit(repo, dependencies)},
		{"zip", zipVersion, throughZip(t, repo, dependencies)},
	} {
		t.Run(route.name, func(t *testing.T) {
			d := scratch.New(t)
			d.Env = append(append(append(d.Env, shared...), route.env...), "GOBIN="+d.Path, "CGO_ENABLED=0")
			d.Write("main.go", scratch.Read(t, "testdata", "main.go"))
			d.Run("go", "mod", "init", "example.com/user")
			d.Run("go", "get", scratch.ModulePath+"/ibverbs@"+route.version)
			imports := d.Run("go", "list", "-deps", ".")
			assert.Contains(t, imports, scratch.ModulePath+"/ibverbs\n")
			assert.NotRegexp(t, `modernc\.org|jennifer|/verbs/gen|/verbs/headers`, imports)
			if testing.Short() {
				return
			}

			d.Run("go", "build", "-o", "program", ".")
			assert.Equal(t, "started\n", d.Run("./program"))
			linked := modules(t, filepath.Join(d.Path, "program"))
			assert.Equal(t, route.version, linked[scratch.ModulePath])
			assert.NotContains(t, linked, "modernc.org/cc/v4")
			assert.NotContains(t, linked, "github.com/dave/jennifer")

			d.Run("go", "install", scratch.ModulePath+"/cmd/genverbs@"+route.version)
			linked = modules(t, filepath.Join(d.Path, "genverbs"))
			assert.Contains(t, linked, "modernc.org/cc/v4")
			assert.Contains(t, linked, "github.com/dave/jennifer")
			d.Write("hnsdv.toml", scratch.Read(t, repo.Path, "examples", "hnsdv", "hnsdv.toml"))
			d.Run("./genverbs", "generate", "-config", "hnsdv.toml", "-out", "hnsdv")
			assert.Contains(t, scratch.Read(t, d.Path, "hnsdv", "hnsdv_gen.go"), "func CreateQP(")
			d.Run("go", "build", "./hnsdv")
		})
	}
}

// modules returns the version of each module that a program links.
func modules(t *testing.T, program string) map[string]string {
	info, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	versions := map[string]string{}
	for _, m := range info.Deps {
		versions[m.Path] = m.Version
	}
	return versions
}
