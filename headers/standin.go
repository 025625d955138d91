package headers

import (
	"embed"
	"io/fs"
)

//go:embed standin rules
var inputs embed.FS

// StandIns returns the minimal libc and kernel headers that the generator
// reads in place of the host's, so that its output is the same on any host.
func StandIns() fs.FS { return inputDir("standin") }

// Rules returns the rules files of this module's generated packages, each
// named after its package, as in "verbs.toml".
func Rules() fs.FS { return inputDir("rules") }

func inputDir(name string) fs.FS {
	dir, err := fs.Sub(inputs, name)
	if err != nil {
		panic(err) // only a malformed name fails
	}
	return dir
}
