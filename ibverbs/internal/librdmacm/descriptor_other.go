//go:build !linux

package librdmacm

import (
	"errors"

	"github.com/genverbs/verbs"
)

func spareDescriptors() error { return nil }

// Sever has nothing to let go of on this system.
func (*Manager) Sever(*verbs.Context) error { return errors.ErrUnsupported }

func sever(int32) error { return errors.ErrUnsupported }
