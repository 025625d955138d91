//go:build !linux

package pollfd

import (
	"context"
	"errors"
)

// Watcher exists only on Linux.
type Watcher struct{}

// Watch is unsupported on this system.
func Watch(int, func() error, func(error)) (*Watcher, error) { return nil, errors.ErrUnsupported }

// Stop does nothing.
func (*Watcher) Stop() {}

// Bell exists only on Linux.
type Bell struct{}

// NewBell is unsupported on this system.
func NewBell(int, bool) (*Bell, error) { return nil, errors.ErrUnsupported }

// Wait is unsupported on this system.
func (*Bell) Wait(context.Context) (bool, error) { return false, errors.ErrUnsupported }

// Interrupt does nothing.
func (*Bell) Interrupt() {}

// Pending reports false.
func (*Bell) Pending() bool { return false }

// Close does nothing.
func (*Bell) Close() {}
