// Package native makes scheduler-aware calls to C, through cgo or without it.
// It is apart from package ffi because one package cannot hold both cgo and Go
// assembly.
//
// Every call clears errno first and reads it before the thread returns to Go.
package native
