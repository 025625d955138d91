//go:build linux

package cm

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
)

const peerVariable = "VERBS_TEST_PEER_OF"

// TestMain lets the test binary be a peer that sends until it is killed, or play a role.
func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		fmt.Fprintln(os.Stderr, "the", role, "ended:", playRole(role))
		os.Exit(1)
	}
	address := os.Getenv(peerVariable)
	if address == "" {
		os.Exit(m.Run())
	}
	f, err := dialFlow(context.Background(), address, cm.Config{})
	if err == nil {
		_, _ = os.Stdin.Read(make([]byte, 1)) // see gate
		err = f.run(context.Background(), endless)
	}
	fmt.Fprintln(os.Stderr, "the peer outlived its connection:", err)
	os.Exit(1)
}

// peer starts a process that dials a flow to address, and sends once begin is closed.
func (w world) peer(address string) (_ *exec.Cmd, begin io.Closer) {
	w.Helper()
	cmd := exec.CommandContext(w.ctx, os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), peerVariable+"="+address), os.Stderr
	begin, err := cmd.StdinPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	w.Cleanup(func() { _ = cmd.Wait() })
	return cmd, begin
}

const freshVariable = "VERBS_TEST_FRESH"

// rerun runs tests in a new process, with more in its environment.
func (w world) rerun(pattern string, env ...string) {
	w.Helper()
	w.watchdog.Stop() // each of those tests has its own
	defer w.progressed()
	cmd := exec.CommandContext(w.ctx, os.Args[0], "-test.v", "-test.run", "^("+pattern+")$")
	cmd.Env = append(append(os.Environ(), freshVariable+"=1"), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(w, err, "%s", output)
	require.Equal(w, strings.Count(pattern, "|")+1, strings.Count(string(output), "\n--- PASS"), "%s", output)
}
