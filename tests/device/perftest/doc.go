// Package perftest runs cmd/verbsperf against perftest's programs on a kernel device.
package perftest
