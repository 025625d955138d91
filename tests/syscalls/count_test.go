//go:build linux && !nordma

package syscalls

import (
	"encoding/binary"
	"fmt"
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

// counter counts, in every thread of the program, the system calls that pass a filter.
type counter []int

func newCounter(b *testing.B, filter string) (c counter) {
	const tracefs = "/sys/kernel/tracing"
	const tracepoint = tracefs + "/events/raw_syscalls/sys_enter/id"
	if os.Getenv("RXEVM_DEVICE") != "" && unix.Access(tracepoint, unix.R_OK) != nil {
		require.NoError(b, unix.Mount("tracefs", tracefs, "tracefs", 0, ""))
	}
	if err := unix.Access(tracepoint, unix.R_OK); err != nil {
		testenv.Skip(b, "counting needs root, and tracefs at %s: %v", tracefs, err)
	}
	id, err := strconv.ParseUint(readText(b, tracepoint), 10, 64)
	require.NoError(b, err)
	threads, err := os.ReadDir("/proc/self/task")
	require.NoError(b, err)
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
		require.NoError(b, unix.IoctlSetString(fd, unix.PERF_EVENT_IOC_SET_FILTER, filter))
		c = append(c, fd)
	}
	return c
}

func (c counter) total(b *testing.B) (sum uint64) {
	for _, fd := range c {
		var value [8]byte
		_, err := unix.Read(fd, value[:])
		require.NoError(b, err)
		sum += binary.NativeEndian.Uint64(value[:])
	}
	return sum
}

// anyOf is a filter for some system calls.
func anyOf(ids ...int) string {
	var terms []string
	for _, id := range ids {
		terms = append(terms, fmt.Sprint("id == ", id))
	}
	return strings.Join(terms, " || ")
}

// count runs lap b.N times, and reports the system calls of each. It also says how
// many of them are the scheduler's futexes and polls, and how many the naps and
// preemptions of the runtime's monitor, which come with time and so abound under emulation.
func count(b *testing.B, lap func()) {
	for range 10 {
		lap()
	}
	counters := map[string]counter{
		"syscalls/op": newCounter(b, "id >= 0"),
		"futex/op":    newCounter(b, anyOf(unix.SYS_FUTEX)),
		"monitor/op":  newCounter(b, anyOf(unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD, unix.SYS_GETPID, unix.SYS_TGKILL, unix.SYS_RT_SIGRETURN)),
		"epoll/op":    newCounter(b, anyOf(unix.SYS_EPOLL_PWAIT)),
	}
	each := func(request uint) {
		for _, c := range counters {
			for _, fd := range c {
				require.NoError(b, unix.IoctlSetInt(fd, request, 0))
			}
		}
	}
	each(unix.PERF_EVENT_IOC_RESET)
	for b.Loop() {
		lap()
	}
	each(unix.PERF_EVENT_IOC_DISABLE)
	for unit, c := range counters {
		b.ReportMetric(float64(c.total(b))/float64(b.N), unit)
	}
	b.ReportMetric(0, "ns/op")
}
