//go:build linux && !nordma

package syscalls

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/internal/testenv"
)

// adapterThread is the name of the emulated adapter's thread, whose calls are not the program's.
const adapterThread = "adapter"

func readText(b *testing.B, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(b, err)
	return strings.TrimSpace(string(text))
}

// count runs lap b.N times, and reports the system calls of each.
func count(b *testing.B, lap func()) {
	const tracepoint = "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id"
	if err := unix.Access(tracepoint, unix.R_OK); err != nil {
		testenv.Skip(b, "counting needs root, and tracefs at /sys/kernel/tracing: %v", err)
	}
	id, err := strconv.ParseUint(readText(b, tracepoint), 10, 64)
	require.NoError(b, err)
	for range 10 {
		lap()
	}
	threads, err := os.ReadDir("/proc/self/task")
	require.NoError(b, err)
	var counters []int
	for _, thread := range threads {
		if readText(b, "/proc/self/task/"+thread.Name()+"/comm") == adapterThread {
			continue
		}
		tid, err := strconv.Atoi(thread.Name())
		require.NoError(b, err)
		attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Config: id, Bits: unix.PerfBitInherit}
		fd, err := unix.PerfEventOpen(&attr, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, unix.Close(fd)) })
		counters = append(counters, fd)
	}
	total := func() (sum uint64) {
		for _, fd := range counters {
			var value [8]byte
			_, err := unix.Read(fd, value[:])
			require.NoError(b, err)
			sum += binary.NativeEndian.Uint64(value[:])
		}
		return sum
	}
	before := total()
	for b.Loop() {
		lap()
	}
	b.ReportMetric(float64(total()-before)/float64(b.N), "syscalls/op")
	b.ReportMetric(0, "ns/op")
}
