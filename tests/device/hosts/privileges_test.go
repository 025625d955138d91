//go:build linux

package hosts

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/internal/rig"
)

const nobody = 65534

func dropPrivileges(t *testing.T) {
	require.NoError(t, syscall.Setgid(nobody))
	require.NoError(t, syscall.Setuid(nobody))
}

// asAnyUser runs the test in a child, with the modes that udev gives the device's files.
func asAnyUser(t *testing.T) {
	nodes, err := filepath.Glob("/dev/infiniband/*")
	require.NoError(t, err)
	for _, node := range nodes {
		info, err := os.Stat(node)
		require.NoError(t, err)
		require.NoError(t, os.Chmod(node, 0o666))
		t.Cleanup(func() { assert.NoError(t, os.Chmod(node, info.Mode())) })
	}
	runChild(t, "daemon")
}

// connectsInSpiteOfSetuid wants every connection to be made. An adapter would
// then carry data, but the software devices ring their doorbell with write(2).
func connectsInSpiteOfSetuid(t *testing.T) {
	for range 10 {
		r := open(t, "")
		dialled := r.Dial(r.Listen(), ibverbs.QPConfig{})
		r.Accept(ibverbs.QPConfig{})
		if err := dialled().Transfer(r.Context(), ibverbs.Send{Op: ibverbs.OpWrite}); err != nil {
			assert.ErrorContains(t, err, "Setuid")
		}
	}
}

func TestAnyDriverAfterSetuid(t *testing.T) {
	if role(t) == "" {
		asAnyUser(t)
		return
	}
	dropPrivileges(t)
	connectsInSpiteOfSetuid(t)
}

func TestAnyDriverBeforeSetuid(t *testing.T) {
	if role(t) == "" {
		asAnyUser(t)
		return
	}
	r := open(t, "")
	old, err := cm.Listen(t.Context(), "192.0.2.1:0")
	require.NoError(t, err)
	dropPrivileges(t)
	r.Close(r.Alloc(1, 0), r.QP(ibverbs.QPConfig{}))
	connectsInSpiteOfSetuid(t)

	dialling := rig.Go(t, func() error {
		_, err := cm.Dial(t.Context(), old.Addr().String())
		return err
	})
	_, err = old.Accept(r.Context())
	assert.ErrorContains(t, err, "Setuid")
	assert.NoError(t, old.Close())
	assert.Error(t, dialling.Wait())
}

func TestAnyDriverUnderACgroupsLimit(t *testing.T) {
	limit := role(t)
	if limit == "" {
		root := t.TempDir()
		require.NoError(t, unix.Mount("none", root, "cgroup2", 0, ""))
		defer func() { assert.NoError(t, unix.Unmount(root, unix.MNT_DETACH)) }()
		require.NoError(t, os.WriteFile(root+"/cgroup.subtree_control", []byte("+rdma"), 0))
		for _, limit := range []string{"hca_handle=0", "hca_object=0", "hca_object=3"} {
			group := filepath.Join(root, limit)
			require.NoError(t, os.Mkdir(group, 0o755))
			require.NoError(t, os.WriteFile(group+"/rdma.max", []byte(os.Getenv("RXEVM_DEVICE")+" "+limit), 0))
			runChild(t, limit, "sh", "-ec", `echo 0 >"$0/cgroup.procs"; exec "$@"`, group)
			assert.NoError(t, os.Remove(group))
		}
		return
	}
	device, making := ibverbs.Open("")
	for making == nil {
		_, making = device.AllocPD()
	}
	_, dialling := cm.Dial(t.Context(), "192.0.2.1:7483")
	_, diallingItself := cm.Dial(t.Context(), "127.0.0.1:7483")
	failures := []error{making, dialling, diallingItself}
	if limit == "hca_handle=0" {
		_, listening := cm.Listen(t.Context(), "192.0.2.1:0")
		failures = append(failures, listening, ibverbs.Diagnose())
	}
	for _, err := range failures {
		assert.ErrorContains(t, err, "rdma.max")
		require.ErrorIs(t, err, syscall.EAGAIN)
		assert.NotContains(t, err.Error(), syscall.ENODEV.Error())
		assert.False(t, errors.Is(err, ibverbs.ErrNoDevice) || errors.Is(err, cm.ErrUnreachable), "it blames the device or the network")
	}
	_, err := cm.Listen(t.Context(), "203.0.113.1:0")
	assert.ErrorIs(t, err, ibverbs.ErrNoDevice, "an address that no device has")
}
