//go:build !linux

package rdmanet

func lockLimit() (int64, bool) { return 0, false }
