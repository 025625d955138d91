// Package pollfd reads a C library's event descriptor from Go's netpoller, so
// that waiting for an event holds no thread.
package pollfd
