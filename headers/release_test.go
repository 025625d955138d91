package headers

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

func TestEveryLayoutGivesTheSameFiles(t *testing.T) {
	included := tinyInstalled.under("include").with("include/stdio.h", "").with("include/rdma/README", "")
	prefix := included.with("lib/pkgconfig/libibverbs.pc", "Name: libibverbs\nVersion: 1.2.7.1\n")
	system := included.with("lib/x86_64-linux-gnu/libibverbs.so.1.2.7.1", "").with("include/rdma/ib_user_verbs.h", "").with("include/rdma/x-abi.h", "")
	link := tar.Header{Name: "r/docs/verbs.h", Typeflag: tar.TypeSymlink, Linkname: "../libibverbs/verbs.h"}

	for name, c := range map[string]struct{ path, version string }{
		"prefix":            {prefix.write(t), "7.1"},
		"prefix's include":  {filepath.Join(prefix.write(t), "include"), "7.1"},
		"system":            {system.write(t), "7.1"},
		"bare include":      {tinyInstalled.write(t), ""},
		"source":            {tinySource.write(t), "7.1"},
		"tarball":           {writeArchive(t, tinySource.under("r").tarball(t, link)), "7.1"},
		"flat tarball":      {writeArchive(t, tinySource.under(".").tarball(t)), "7.1"},
		"tarball of prefix": {writeArchive(t, prefix.tarball(t)), "7.1"},
	} {
		t.Run(name, func(t *testing.T) {
			release, err := Open(c.path)
			require.NoError(t, err)
			assert.Equal(t, c.version, release.Version)
			assert.Equal(t, tinyInstalled, filesOf(t, release))
		})
	}
}

func TestRealReleaseMatchesThePin(t *testing.T) {
	for _, dir := range []string{testenv.Include(t), testenv.Prefix(t, Pinned().Version)} {
		release, err := Open(dir)
		require.NoError(t, err)
		pin, err := NewPin(release)
		require.NoError(t, err)
		assert.Equal(t, string(pinJSON), string(pin.Marshal()), dir)
	}
}

func TestOpenRefuses(t *testing.T) {
	good := tinySource.tarball(t)
	badChecksum := bytes.Clone(good)
	badChecksum[len(good)-6]++
	withEntries := func(extra ...tar.Header) string { return writeArchive(t, tinySource.tarball(t, extra...)) }
	publishing := func(header string) string {
		return tinySource.with("librdmacm/CMakeLists.txt", "\n\npublish_headers(rdma "+header+")").write(t)
	}
	grown := func(name string, size int64) string {
		require.NoError(t, os.Truncate(name, size))
		return name
	}
	hugeHeader := tinyInstalled.write(t)
	grown(filepath.Join(hugeHeader, mainHeader), maxHeaderSize+1)

	type refusal struct{ path, want string }
	cases := map[string]refusal{
		"empty directory": {t.TempDir(), "no infiniband/verbs.h here"},
		"huge header":     {hugeHeader, "limit of 8 MiB"},
		"unpublished":     {tinySource.with("libibverbs/CMakeLists.txt", "").write(t), "publishes no infiniband/verbs.h"},
		"missing header":  {publishing("gone.h"), `librdmacm/CMakeLists.txt:3: published header "gone.h": it is missing`},
		"header outside":  {publishing("../../x.h"), "outside the source tree"},
		"not an archive":  {writeArchive(t, []byte("<html>Not found</html>")), "not a .tar.gz"},
		"truncated":       {writeArchive(t, good[:len(good)/2]), "broken archive"},
		"bad checksum":    {writeArchive(t, badChecksum), "broken archive: gzip: invalid checksum"},
		"parent path":     {withEntries(tar.Header{Name: "a/../../x.h"}), "is outside the archive"},
		"absolute path":   {withEntries(tar.Header{Name: "/x.h"}), "is outside the archive"},
		"symlink out":     {withEntries(tar.Header{Name: "a/x", Typeflag: tar.TypeSymlink, Linkname: "../../x"}), "links to"},
		"hard link out":   {withEntries(tar.Header{Name: "a/x", Typeflag: tar.TypeLink, Linkname: "../x"}), "links to"},
		"device":          {withEntries(tar.Header{Name: "x", Typeflag: tar.TypeChar}), "neither a file"},
		"duplicate":       {withEntries(tar.Header{Name: "libibverbs/verbs.h"}), "appears twice"},
		"deep":            {withEntries(tar.Header{Name: strings.Repeat("d/", 40) + "x.h"}), "directories deep"},
		"huge member":     {withEntries(tar.Header{Name: "x.h", Size: maxHeaderSize + 1}), "limit of 8 MiB"},
		"huge archive":    {grown(writeArchive(t, good), maxArchiveSize+1), "limit of 64 MiB"},
	}
	if !testing.Short() {
		crowd := make([]tar.Header, maxEntries)
		for i := range crowd {
			crowd[i].Name = strconv.Itoa(i)
		}
		cases["too many entries"] = refusal{withEntries(crowd...), "100000 entries"}
		cases["huge unpacked"] = refusal{withEntries(tar.Header{Name: "x", Size: maxUnpackedSize}), "limit of 256 MiB"}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			_, err := Open(c.path)
			require.ErrorContains(t, err, c.want)
			assert.True(t, strings.HasPrefix(err.Error(), c.path+": "), err)
			assert.NotContains(t, err.Error(), "\n")
		})
	}

	_, err := Open(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
