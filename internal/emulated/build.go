package emulated

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/genverbs/verbs/internal/cachedir"
)

const libraryName = "libemulated.so"

//go:embed csrc
var sources embed.FS

// errMissing marks what this machine lacks, as opposed to what is broken.
var errMissing = errors.New("`make deps` installs it")

// prefix returns where the release is installed.
func (c Config) prefix() (string, error) {
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("an emulated adapter needs Linux, where %w", errMissing)
	}
	dir := "/usr"
	if c.Release != System {
		var err error
		if dir, err = cachedir.Path("prefix", c.Release); err != nil {
			return "", err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "include/infiniband/verbs.h")); err != nil {
		return "", fmt.Errorf("no rdma-core in %s; %w", dir, errMissing)
	}
	return dir, nil
}

// build returns a directory of the cache that holds the library.
func (a Adapter) build(prefix string) (string, error) {
	cc, err := exec.LookPath(cmp.Or(os.Getenv("CC"), "gcc"))
	if err != nil {
		return "", fmt.Errorf("%w; %w", err, errMissing)
	}
	args := []string{
		"-shared", "-fPIC", "-O2", "-g", "-Wall", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-pthread",
		"-fvisibility=hidden", "-fno-strict-aliasing", "-Wl,-z,defs,-z,now,-soname," + libraryName, "-o", libraryName,
		"-isystem", filepath.Join(prefix, "include"),
	}
	for _, folder := range []string{"kernel", a.Name} {
		names, err := fs.Glob(sources, "csrc/"+folder+"/*.c")
		if err != nil {
			return "", err
		}
		args = append(args, names...)
	}
	sum, err := digest(fmt.Sprint(cc, args), sources)
	if err != nil {
		return "", err
	}
	dir, err := cachedir.Path("emulated", sum)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, cachedir.Publish(dir, func(staging string) error {
		if err := os.CopyFS(staging, sources); err != nil {
			return err
		}
		cmd := exec.Command(cc, args...)
		cmd.Dir = staging
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cc, err, output)
		}
		return nil
	})
}

func digest(text string, tree fs.FS) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, text)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		fmt.Fprintf(hash, "%s %d %s", name, len(data), data)
		return err
	})
	return hex.EncodeToString(hash.Sum(nil)[:8]), err
}
