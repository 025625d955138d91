package rig

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// CheckLeaks fails the test if it ends with more goroutines, descriptors or
// locked memory than the process has now.
func CheckLeaks(t *testing.T) {
	t.Helper()
	running := goleak.IgnoreCurrent()
	locked := LockedKiB(t)
	open := descriptors(t)
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		assert.NoError(t, goleak.Find(running))
		assert.Equal(t, open, descriptors(t), "open descriptors")
		assert.Equal(t, locked, LockedKiB(t), "KiB of locked memory")
	})
}

// LockedKiB is the memory that is locked, or pinned for a device.
func LockedKiB(t *testing.T) int {
	t.Helper()
	return Status(t, "VmPin") + Status(t, "VmLck")
}

// Status returns a number from /proc/self/status.
func Status(t *testing.T, field string) int {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(status), "\n"+field+":")
	require.True(t, found, field)
	n, err := strconv.Atoi(strings.Fields(rest)[0])
	require.NoError(t, err)
	return n
}

// descriptors counts the open descriptors of each kind.
func descriptors(t *testing.T) map[string]int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	open := make(map[string]int)
	for _, entry := range entries {
		// The descriptor that listed the directory is gone by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			open[target]++
		}
	}
	return open
}
