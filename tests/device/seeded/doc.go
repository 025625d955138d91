// Package seeded compares the in-memory device with Soft-RoCE. Run it with go test -exec rxevm.
package seeded
