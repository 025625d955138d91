package cachedir

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPublishIsWholeOrAbsent(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "entry")
	publish := func(name string, result error) error {
		return Publish(dir, func(staging string) error {
			require.NoError(t, os.WriteFile(filepath.Join(staging, name), nil, 0o644))
			return result
		})
	}
	require.ErrorIs(t, publish("half", io.ErrUnexpectedEOF), io.ErrUnexpectedEOF)
	assert.NoDirExists(t, dir)
	require.NoError(t, publish("first", nil))
	require.NoError(t, publish("second", nil))

	left, err := filepath.Glob(filepath.Join(parent, "*", "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Join(dir, "first")}, left)
}
