// Package cachedir says where the project keeps what it downloads and builds.
package cachedir

import (
	"fmt"
	"os"
	"path/filepath"
)

// Env names the variable that moves the cache. The Makefile reads it too.
const Env = "GENVERBS_CACHE"

// Path joins elem to the cache's root. It creates nothing.
func Path(elem ...string) (string, error) {
	root := os.Getenv(Env)
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no cache directory (set %s): %w", Env, err)
		}
		root = filepath.Join(user, "genverbs")
	}
	return filepath.Abs(filepath.Join(root, filepath.Join(elem...)))
}

// Publish makes dir appear whole or not at all, with what fill writes into the
// directory it is given. Of several concurrent calls the first to finish wins
// and all succeed.
func Publish(dir string, fill func(staging string) error) error {
	parent := filepath.Dir(dir)
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(parent, ".staging-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return err
	}
	if err := os.Chmod(staging, 0o755); err != nil {
		return err
	}
	if err := os.Rename(staging, dir); err != nil {
		if info, statErr := os.Stat(dir); statErr != nil || !info.IsDir() {
			return err
		}
	}
	return nil
}
