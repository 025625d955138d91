//go:build !linux

package libverbs

import "errors"

func (*device) AwaitPlacement() error { return errors.ErrUnsupported }
