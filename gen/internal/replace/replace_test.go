package replace

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func tree(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if found[name] = "directory"; err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			found[name] = string(data)
		}
		return err
	}))
	return found
}

func TestAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	require.NoError(t, All([]Change{{Path: at("a"), Data: []byte("old")}, {Path: at("b")}, {Path: at("taken/c")}}))
	before := tree(t, dir)

	changes := []Change{{Path: at("a"), Data: []byte("new")}, {Path: at("b"), Remove: true}, {Path: at("x/y/z"), Data: []byte("deep")}}
	// The first fails before any rename, and the second after all the others.
	for _, impossible := range []string{"a/below-a-file", "taken"} {
		require.Error(t, All(append(changes, Change{Path: at(impossible)})))
		assert.Equal(t, before, tree(t, dir), impossible)
	}

	require.NoError(t, All(changes))
	assert.Equal(t, map[string]string{
		".": "directory", "a": "new", "taken": "directory", "taken/c": "", "x": "directory", "x/y": "directory", "x/y/z": "deep",
	}, tree(t, dir))
}
