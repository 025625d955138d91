//go:build linux && amd64

package libraries

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// A binding is the package lib in a module of its own.
type binding struct {
	*scratch.Dir
	t        *testing.T
	genverbs string
}

const rulesFile = "lib/lib.toml"

// bind requires that init's rules generate, verify and build as they are.
// Installed is a file below /usr/include that shows that the library is there.
func bind(t *testing.T, library, installed string, headers ...string) binding {
	t.Parallel()
	testenv.Include(t)
	testenv.Tool(t, "gcc")
	if _, err := os.Stat(filepath.Join("/usr/include", installed)); err != nil {
		testenv.Skip(t, "%v; run `make deps`", err)
	}
	b := binding{scratch.NewModule(t, "example.com/app"), t, scratch.Genverbs(t)}
	summary := b.Run(b.genverbs, append([]string{"init", "-package", "lib", "-library", library, "-out", "lib"}, headers...)...)
	t.Log(summary)
	require.NotContains(t, summary, "is not installed")
	b.generate()
	verified := b.Run(b.genverbs, "verify", "-config", rulesFile, "-out", "lib")
	t.Log(verified)
	require.Contains(t, verified, "amd64: gcc agrees")
	b.Run("go", "build", "./lib")
	return b
}

func (b binding) generate() { b.Run(b.genverbs, "generate", "-config", rulesFile, "-out", "lib") }

func (b binding) rules() string { return scratch.Read(b.t, b.Path, rulesFile) }

func (b binding) has(functions ...string) {
	source := scratch.Read(b.t, b.Path, "lib", "lib_gen.go")
	for _, name := range functions {
		assert.True(b.t, strings.Contains(source, "\nfunc "+name+"("), "no function %s", name)
	}
}

// program builds the one in testdata/name, from the rules as they now are.
func (b binding) program(name string) string {
	b.generate()
	b.Write("main.go", scratch.Read(b.t, "testdata", name, "main.go"))
	b.Run("go", "build", "-o", name, ".")
	return filepath.Join(b.Path, name)
}

// The kernel reads a request's path long after the call that was given it. This
// runs in the VM, since containers forbid io_uring.
func TestLiburing(t *testing.T) {
	b := bind(t, "liburing.so.2", "liburing.h", "liburing.h")
	assert.Contains(t, b.rules(), `prefixes = ["io_uring_"]`)
	// A system may leave its man pages out, so the suggestions are not relied on.
	b.Append(rulesFile, scratch.Read(t, "testdata", "uring", "rules.toml"))
	testenv.Tool(t, "qemu-system-x86_64")
	assert.Equal(t, "submitted 16\n16 files have their names\n", b.Run(testenv.Command(t, "rxevm"), b.program("uring"), t.TempDir()))
}

func TestHwloc(t *testing.T) {
	b := bind(t, "libhwloc.so.15", "hwloc.h", "hwloc.h")
	assert.Contains(t, b.rules(), `"hwloc/bitmap.h"`)
	assert.Contains(t, b.rules(), `cpus = ["amd64"]`)
	b.Append(rulesFile, scratch.Read(t, "testdata", "hwloc", "rules.toml"))
	program, lstopo := b.program("hwloc"), testenv.Tool(t, "lstopo-no-graphics")
	// First this machine, and then a made-up one that has more of everything.
	for _, env := range [][]string{nil, {"HWLOC_SYNTHETIC=package:2 l3cache:2 core:3 pu:2"}} {
		b.Env = append(b.Env, env...)
		var want strings.Builder
		for _, kind := range []string{"package", "core", "pu"} {
			want.WriteString(b.Run(lstopo, "--only", kind, "--logical", "--cpuset"))
		}
		assert.Equal(t, want.String(), b.Run(program))
	}

	b.Env = append(b.Env, "GOARCH=arm64")
	b.Run("go", "build", "./lib")
}

func TestLibbpf(t *testing.T) {
	b := bind(t, "libbpf.so.1", "bpf/libbpf.h", "bpf/libbpf.h", "bpf/bpf.h")
	assert.NotContains(t, b.rules(), `"linux/bpf.h"`)
	b.has("ObjectOpenFile", "SetPrint", "MapUpdateElem", "MapUpdateElemFunc")
}

func TestLibnl(t *testing.T) {
	b := bind(t, "libnl-3.so.200", "libnl3/netlink/netlink.h", "netlink/netlink.h", "netlink/msg.h")
	assert.Contains(t, b.rules(), `include_dirs = ["/usr/include/libnl3"]`)
	b.has("SocketAlloc", "Connect", "NlmsgAlloc")
}

func TestDPDK(t *testing.T) {
	b := bind(t, "librte_ethdev.so.23", "dpdk/rte_ethdev.h", "rte_ethdev.h")
	assert.Contains(t, b.rules(), `cpus = ["amd64"]`)
	b.has("EthDevConfigure", "EthRxQueueSetup")
}
