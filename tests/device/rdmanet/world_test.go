//go:build linux

package rdmanet

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
	"github.com/genverbs/verbs/internal/rig"
	"github.com/genverbs/verbs/internal/streamtest"
	"github.com/genverbs/verbs/internal/testenv"
)

// host is the address of rxevm's device.
const host = "192.0.2.1"

func onSiw() bool { return os.Getenv("RXEVM_DRIVER") == "siw" }

type world struct{ streamtest.World }

func beginUnchecked(tb testing.TB) world {
	tb.Helper()
	testenv.Device(tb)
	return world{streamtest.NewWorld(tb, context.Background(), context.Background(), host)}
}

// begin starts a test that must leave no goroutine, descriptor, locked memory or
// kernel object behind.
func begin(t *testing.T) world {
	t.Helper()
	w := beginUnchecked(t)
	// librdmacm opens a device on first use, and keeps it.
	require.NoError(t, w.Listen(rdmanet.ListenConfig{}).Close())
	rig.CheckLeaks(t)
	before := w.run("rdma resource")
	t.Cleanup(func() {
		// An identifier whose disconnect request cannot be sent stays for two minutes.
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute+streamtest.Patience)
		defer cancel()
		w := beginUnchecked(t)
		w.Client = ctx
		w.eventually("rdma resource to be "+before, func() bool { return w.run("rdma resource") == before })
	})
	return w
}

// run runs a command in the VM.
func (w world) run(command string) string {
	w.Helper()
	args := strings.Fields(command)
	output, err := exec.CommandContext(w.Client, testenv.Tool(w, args[0]), args[1:]...).CombinedOutput()
	require.NoError(w, err, "%s: %s", command, output)
	return string(output)
}

func (w world) eventually(what string, condition func() bool) {
	w.Helper()
	for !condition() {
		require.NoError(w, w.Client.Err(), "waiting for %s", what)
		time.Sleep(20 * time.Millisecond)
	}
}

// program is a process that ends with the test at the latest.
type program struct {
	world
	*exec.Cmd
	stdin  io.Writer
	stdout *bufio.Scanner
}

func (w world) start(path string, args ...string) program {
	w.Helper()
	cmd := exec.CommandContext(w.Client, path, args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(w, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return program{w, cmd, stdin, bufio.NewScanner(stdout)}
}

// number reads the next line of output.
func (p program) number() int {
	p.Helper()
	require.True(p, p.stdout.Scan(), "%v printed no more", p.Args)
	n, err := strconv.Atoi(p.stdout.Text())
	require.NoError(p, err)
	return n
}

// succeeds waits for the program, and returns the rest of its output.
func (p program) succeeds() (output string) {
	p.Helper()
	for p.stdout.Scan() {
		output += p.stdout.Text() + "\n"
	}
	require.NoError(p, p.Wait(), "%v: %s", p.Args, output)
	return output
}

func TestSuite(t *testing.T) {
	begin(t) // asking the kernel for its objects is too slow to do for each
	streamtest.Run(t, func(t *testing.T) streamtest.World {
		rig.CheckLeaks(t)
		return beginUnchecked(t).World
	})
}

func TestHTTPExample(t *testing.T) {
	w := begin(t)
	assert.Equal(t, "hello over HTTP/1.1 and RDMA\n", w.start(testenv.Example(t, "http"), host).succeeds())
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	w := begin(t)
	for _, size := range []int{1, 100_000} {
		assert.Zero(t, rig.AllocsPerRun(t, 50, w.RoundTrips(size)), "%d bytes", size)
	}
}

func BenchmarkRoundTrip(b *testing.B) { streamtest.Benchmark(b, beginUnchecked(b).World, 4<<10) }

func TestEveryAddress(t *testing.T) {
	w := begin(t)
	w.Host = ""
	listener := w.Listen(rdmanet.ListenConfig{})
	for _, host := range []string{host, "2001:db8::1"} {
		client := w.Dial(rdmanet.Dialer{}, net.JoinHostPort(host, strconv.Itoa(port(listener))))
		server := w.Accept(listener)
		w.Say(client, server, "hello")
		assert.Equal(t, host, server.LocalAddr().(*net.TCPAddr).IP.String())
	}
}
