package rig

import (
	"maps"
	"os"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

// CheckLeaks fails the test if it ends with more goroutines, descriptors or
// locked memory than the process has now. Only Linux shows the last two.
func CheckLeaks(t *testing.T) {
	t.Helper()
	time.Sleep(time.Nanosecond) // the runtime opens its poller's descriptors for the first timer
	running, before := goleak.IgnoreCurrent(), holdings(t)
	t.Cleanup(func() {
		// Some of it goes in the background, which a busy machine delays.
		for deadline := time.Now().Add(Patience); !t.Failed(); time.Sleep(10 * time.Millisecond) {
			err, after := goleak.Find(running), holdings(t)
			if err == nil && maps.Equal(before, after) {
				return
			}
			if time.Now().After(deadline) {
				assert.NoError(t, err)
				assert.Equal(t, before, after, "open descriptors and locked memory")
			}
		}
	})
}

func holdings(t *testing.T) map[string]int {
	t.Helper()
	if runtime.GOOS != "linux" {
		return nil
	}
	held := descriptors(t)
	held["KiB of locked memory"] = LockedKiB(t)
	return held
}

// GoroutinesStarted counts the timers that have fired, too.
func GoroutinesStarted() uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// LockedKiB is the memory that is locked, or pinned for a device.
func LockedKiB(t testing.TB) int {
	t.Helper()
	return Status(t, "VmPin") + Status(t, "VmLck")
}

// Status returns a number from /proc/self/status.
func Status(t testing.TB, field string) int {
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
