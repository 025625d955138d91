//go:build !linux

package pollfd

import "errors"

// Watcher exists only on Linux.
type Watcher struct{}

// Watch is unsupported on this system.
func Watch(int, func() error, func(error)) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Stop does nothing.
func (*Watcher) Stop() {}
