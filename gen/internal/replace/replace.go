// Package replace changes several files together, or not at all.
package replace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Change writes Data to Path, or removes Path.
type Change struct {
	Path   string
	Data   []byte
	Remove bool
}

// All makes every change. Contents are first written beside their targets and
// only then renamed, so that a full disk or a refusal leaves things as they were.
func All(changes []Change) (err error) {
	var t transaction
	defer func() {
		if err != nil {
			for _, undo := range slices.Backward(t.undo) {
				err = errors.Join(err, undo())
			}
		}
	}()
	staged := make([]string, len(changes))
	for i, c := range changes {
		if !c.Remove {
			if staged[i], err = t.stage(c.Path, c.Data); err != nil {
				return err
			}
		}
	}
	for i, c := range changes {
		if err := t.commit(c.Path, staged[i]); err != nil {
			return err
		}
	}
	return nil
}

type transaction struct {
	undo []func() error
}

func (t *transaction) stage(target string, data []byte) (string, error) {
	if err := t.makeDirectory(filepath.Dir(target)); err != nil {
		return "", err
	}
	// The go command ignores names that begin with a dot.
	f, err := os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*")
	if err != nil {
		return "", err
	}
	t.undo = append(t.undo, func() error { return remove(f.Name()) })
	_, err = f.Write(data)
	return f.Name(), errors.Join(err, f.Chmod(0o644), f.Close())
}

// commit renames staged to target, or with no staged file removes target.
func (t *transaction) commit(target, staged string) error {
	old, err := os.ReadFile(target)
	existed := err == nil
	if !existed && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if staged == "" {
		err = remove(target)
	} else {
		err = os.Rename(staged, target)
	}
	if err != nil {
		return err
	}
	t.undo = append(t.undo, func() error {
		if existed {
			return os.WriteFile(target, old, 0o644)
		}
		return remove(target)
	})
	return nil
}

func (t *transaction) makeDirectory(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := t.makeDirectory(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	t.undo = append(t.undo, func() error { return os.Remove(dir) })
	return nil
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
