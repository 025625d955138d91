// Package hnsdv binds the direct verbs of HiSilicon's RoCE adapters. It shows how
// a module of its own gets a binding from a rules file: run go generate.
package hnsdv

//go:generate go tool genverbs generate -config hnsdv.toml
