package ibverbs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/fakeverbs"
)

// An Output comment would make the example fail on a host with no device.
func TestExample(t *testing.T) {
	fakeverbs.New(t, fakeverbs.Config{})
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	stdout := os.Stdout
	os.Stdout = out
	Example()
	os.Stdout = stdout
	require.NoError(t, out.Close())
	text, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	assert.Equal(t, "hello\n", string(text))
}
