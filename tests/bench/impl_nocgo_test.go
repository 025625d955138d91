//go:build linux && !android && !nordma && !cgo && (amd64 || arm64)

package bench

var implsCgo []impl
