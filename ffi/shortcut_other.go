//go:build !(linux && !android && !nordma && !nodirect && (amd64 || arm64) && !go1.28)

package ffi

func shortcutFor[F any](general F, _ Shape, _ string, _ uintptr) F { return general }
