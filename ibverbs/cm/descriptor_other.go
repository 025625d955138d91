//go:build !linux

package cm

import (
	"errors"

	"github.com/genverbs/verbs"
)

func spareDescriptors() error { return nil }

func sever(*verbs.Context) error { return errors.ErrUnsupported }
