// Package faults tests package ibverbs on libibverbs and the emulated mlx5, behind
// package fakeverbs: what Soft-RoCE cannot produce, or not at an exact moment.
package faults
