//go:build linux

package safe

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/anydevice"
	"github.com/genverbs/verbs/tests/internal/rig"
)

func open(t *testing.T) *rig.Rig {
	t.Helper()
	return rig.Open(t, testenv.Device(t))
}

// release is the major release of the loaded library, from a name like libibverbs.so.1.14.44.0.
func release(t *testing.T) int {
	t.Helper()
	path, err := ffi.NewLibrary("libibverbs.so.1").Path()
	require.NoError(t, err)
	parts := strings.Split(path, ".")
	major, err := strconv.Atoi(parts[len(parts)-2])
	require.NoError(t, err)
	return major
}

// soundExtendedPoll is the first release whose rxe provider polls extended CQs correctly.
const soundExtendedPoll = 59

func TestAnyDevice(t *testing.T) {
	testenv.Device(t)
	t.Log("libibverbs", release(t))
	extended := release(t) >= soundExtendedPoll
	anydevice.Run(t, func(t *testing.T) *rig.Rig {
		r := open(t)
		r.Extended = extended
		return r
	})
}

func TestExtendedCQFallsBackWhereItIsFaulty(t *testing.T) {
	r := open(t)
	cq := r.CQ(ibverbs.CQConfig{Extended: true, Size: 7})
	assert.Equal(t, release(t) >= soundExtendedPoll, cq.Extended())

	// The faulty releases go wrong when the ring wraps around.
	feed := r.Feed(cq)
	for range 20 {
		feed.Deliver(rig.Count(5)...)
		require.Equal(t, rig.Count(5), rig.IDs(r.Succeed(cq, 5)))
		r.Empty(cq)
	}
}

// On libibverbs 44 the extended QP ends before its flush slot, which reads 0x2.
// Later libraries have the slot, and the VM's kernel may not have the operation.
func TestFlushOnAnOldLibraryIsUnsupportedAndNothingElseIs(t *testing.T) {
	r := open(t)
	if release(t) < 45 {
		_, err := r.PD.CreateQP(ibverbs.QPConfig{SendCQ: r.CQ(ibverbs.CQConfig{}), Flush: true})
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	qp, _ := r.RC()
	target := r.Text(".....")
	assert.ErrorIs(t, qp.PostFlush(1, target.Remote(), verbs.IBV_FLUSH_GLOBAL), errors.ErrUnsupported)
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("works"), Remote: target.Remote()})
	assert.Equal(t, "works", string(target.Bytes()))
}

func TestFeaturesThatSoftRoCELacksAreUnsupported(t *testing.T) {
	r := open(t)
	_, err := r.Device.CreateCQ(ibverbs.CQConfig{Timestamps: true})
	assert.ErrorIs(t, err, errors.ErrUnsupported, "timestamps")
	_, err = r.PD.Alloc(1, ibverbs.OnDemand)
	assert.ErrorIs(t, err, errors.ErrUnsupported, "on-demand paging")
	assert.ErrorIs(t, r.CQ(ibverbs.CQConfig{}).Moderate(2, 1000), errors.ErrUnsupported, "moderation")
}

// The other tests of this package run on the system's libibverbs.
func TestOtherReleases(t *testing.T) {
	testenv.Device(t)
	const always = "TestExtendedCQ|TestFlush|TestFeatures|"
	for version, tests := range map[string]string{
		"65.0": always + "TestAnyDevice",
		"28.9": always + "TestAnyDevice/(ChainOf|Routable|SendAndWrite|ReadAnd|Datagram|SharedReceive|DrainCollects|Aligned)",
	} {
		t.Run(version, func(t *testing.T) {
			library := filepath.Join(testenv.Prefix(t, version), "lib")
			major, _, _ := strings.Cut(version, ".")
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.short", "-test.v", "-test.run", tests)
			child.Env = append(os.Environ(), "LD_LIBRARY_PATH="+library)
			output, err := child.CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Contains(t, string(output), "--- PASS: TestAnyDevice/TestSendAndWrite")
			assert.Contains(t, string(output), "libibverbs "+major+"\n")
		})
	}
}
