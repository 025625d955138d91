//go:build linux && !android && !nordma && (amd64 || arm64) && !cgo

package bench

var implsCgo []impl
