//go:build linux && !nordma

package main

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("DEVINFO_TEST_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

func TestNoLibrary(t *testing.T) {
	// An empty file hides whichever library the machine has.
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "libibverbs.so.1"), nil, 0o600))
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), "DEVINFO_TEST_MAIN=1", "LD_LIBRARY_PATH="+dir)
	output, err := cmd.CombinedOutput()
	assert.EqualError(t, err, "exit status 1")
	assert.Regexp(t, `^devinfo: .*no RDMA library: install rdma-core.*libibverbs\.so\.1`, string(output))
}

func onMLX5(t *testing.T, test func(*testing.T)) {
	emulated.Run(t, []emulated.Config{{Adapter: emulated.MLX5, Release: emulated.Pinned}}, test)
}

func TestNoDevice(t *testing.T) {
	onMLX5(t, func(t *testing.T) {
		emulated.SetDevices(t, 0)
		var out strings.Builder
		assert.ErrorIs(t, run(&out, false), ibverbs.ErrNoDevice)
		assert.Empty(t, out.String())
	})
}

func TestCountersAndLocation(t *testing.T) {
	onMLX5(t, func(t *testing.T) {
		require.NoError(t, os.CopyFS(filepath.Join(os.Getenv("SYSFS_PATH"), "class/infiniband", emulated.Device(t)), fstest.MapFS{
			"device/uevent":                {Data: []byte("PCI_SLOT_NAME=0000:3b:00.0\n")},
			"ports/1/counters/link_downed": {Data: []byte("2\n")},
		}))
		var out strings.Builder
		require.NoError(t, run(&out, true))
		assert.Contains(t, out.String(), "  PCI 0000:3b:00.0, NUMA node -1")
		assert.Contains(t, out.String(), "    link_downed: 2\n")
	})
}

func TestALinkThatIsDownIsAProblem(t *testing.T) {
	onMLX5(t, func(t *testing.T) {
		emulated.LinkDown(t)
		var out strings.Builder
		require.NoError(t, run(&out, false))
		assert.Regexp(t, `(?s)\nProblems:\n.*port 1 is IBV_PORT_DOWN: check the cable`, out.String())
	})
}

func TestListsPortsAndGIDs(t *testing.T) {
	onMLX5(t, func(t *testing.T) {
		up := emulated.RoCE()
		up.GIDs = []emulated.GID{{Addr: netip.MustParseAddr("fe80::1"), RoCEv1: true}, {}, {Addr: netip.MustParseAddr("192.0.2.7")}}
		down := up
		down.Down = true
		emulated.SetPorts(t, up, down)
		var out strings.Builder
		require.NoError(t, run(&out, false))
		const gids = `    GID 0: fe80::1 \(ROCE_V1\)\n    GID 2: 192.0.2.7 \(ROCE_V2\)\n    default GID: 2\n(    rate: .*\n)?`
		assert.Regexp(t, `^mlx5_\d+: GUID [0-9a-f]{16}, firmware ".*"\n`+
			`  port 1: ACTIVE, ETHERNET, MTU \d+, LID 0\n`+gids+
			`  port 2: DOWN, ETHERNET, MTU \d+, LID 0\n`+gids+`$`, out.String())
	})
}

func TestABrokenDeviceHidesNoOther(t *testing.T) {
	onMLX5(t, func(t *testing.T) {
		emulated.SetDevices(t, 3)
		emulated.Refuse(t, emulated.Refusal{Verb: "ibv_open_device", Errno: syscall.EACCES, Device: 2})
		var out strings.Builder
		err := run(&out, false)
		require.ErrorIs(t, err, syscall.EACCES)
		assert.Regexp(t, `^open device: .*mlx5_1: ibv_open_device`, err.Error()) // with a diagnosis, since the emulated node is no file
		assert.Equal(t, 2, strings.Count(out.String(), "GUID"))
	})
}
