package headers

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReleaseBringsItsManual(t *testing.T) {
	source := tinySource.with("libibverbs/man/ibv_x.3", "page").with("libibverbs/man/tool.1", "")
	prefix := tinyInstalled.under("include").with("share/man/man3/ibv_x.3", "page")
	for _, path := range []string{source.write(t), prefix.write(t), writeArchive(t, source.tarball(t)), writeArchive(t, prefix.tarball(t))} {
		release, err := Open(path)
		require.NoError(t, err)
		cache := t.TempDir()
		require.NoError(t, release.copyTo(cache))
		cached, err := Open(cache)
		require.NoError(t, err)
		assert.Equal(t, tinyInstalled, filesOf(t, cached))

		pages, err := fs.Glob(cached.Manual, "*")
		require.NoError(t, err)
		assert.Equal(t, []string{"ibv_x.3"}, pages, path)
	}
}
