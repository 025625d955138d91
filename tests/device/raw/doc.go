// Package raw moves data over Soft-RoCE through the generated packages alone.
//
// The tests use the system's libibverbs, and TestReleases runs the same binary
// again on the oldest and the newest release.
package raw
