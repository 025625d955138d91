//go:build linux

package fakeverbs

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

func newStack(t *testing.T) *ffi.Stack {
	t.Helper()
	stack, err := ffi.NewStack()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, stack.Close()) })
	return stack
}

func TestReportsMisuse(t *testing.T) {
	f := newFixture(t, Config{})
	require.Empty(t, f.Misuse())

	require.NoError(t, verbs.AckCQEvents(f.cq, 1))
	require.ErrorIs(t, verbs.DestroyCompChannel(f.channel), syscall.EBUSY)
	pd, err := verbs.AllocPD(f.context)
	require.NoError(t, err)
	require.NoError(t, verbs.DeallocPD(pd))
	require.Error(t, verbs.DeallocPD(pd))
	assert.Equal(t, []string{
		"more completion events acknowledged than read",
		"ibv_destroy_comp_channel while other objects depend on it",
		"ibv_dealloc_pd on a destroyed object",
	}, f.Misuse())
}

func TestTellsDirectCallsApart(t *testing.T) {
	f := newFixture(t, Config{Provider: RXE})
	require.NoError(t, verbs.ReqNotifyCQ(f.cq, false))
	require.Equal(t, Calls{Total: 1}, f.Calls("ibv_req_notify_cq"))

	require.NoError(t, verbs.ReqNotifyCQDirect(newStack(t), f.cq, false))
	if ffi.HasDirect {
		assert.Equal(t, Calls{Total: 2, Direct: 1}, f.Calls("ibv_req_notify_cq"))
		assert.Equal(t, []string{"ibv_req_notify_cq can sleep, and was called on the direct path"}, f.Misuse())
	}
}

func TestReportsADirectCallThatWaitsForAnExtendedPoll(t *testing.T) {
	// A collection, or a single P, would make this the deadlock that it reports.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	stack := newStack(t)
	f := newFixture(t, Config{})
	cq, err := verbs.CreateCQEx(f.context, &verbs.CQInitAttrEx{CQE: 4})
	require.NoError(t, err)
	f.NewestCQ().Complete(verbs.WC{})
	found, err := verbs.StartPoll(cq, &verbs.PollCQAttr{})
	require.NoError(t, err)
	require.True(t, found)

	polled := make(chan error)
	go func() {
		_, err := verbs.PollCQDirect(stack, verbs.CQExToCQ(cq), make([]verbs.WC, 1))
		polled <- err
	}()
	assert.Eventually(t, func() bool { return f.Stats().LockWaits == 1 }, time.Minute, time.Millisecond)
	if ffi.HasDirect {
		var misuse []string
		assert.Eventually(t, func() bool { misuse = f.Misuse(); return len(misuse) > 0 }, time.Minute, time.Millisecond)
		assert.Equal(t, []string{"direct ibv_poll_cq waits for a spinlock that Go code holds"}, misuse)
	}
	verbs.EndPoll(cq)
	assert.NoError(t, <-polled)
	assert.NoError(t, verbs.DestroyCQ(verbs.CQExToCQ(cq)))
}

// failures is a test that records its failures.
type failures struct {
	testing.TB
	messages []string
}

func (f *failures) Errorf(format string, args ...any) {
	f.messages = append(f.messages, fmt.Sprintf(format, args...))
}

func TestALeakFailsTheTest(t *testing.T) {
	Load(t) // a skip inside the subtest would look like a missed leak
	recorder := new(failures)
	t.Run("leak", func(t *testing.T) {
		recorder.TB = t
		New(recorder, Config{})
		list, err := verbs.GetDeviceList()
		require.NoError(t, err)
		_, err = verbs.OpenDevice(list[0])
		require.NoError(t, err)
	})
	require.Len(t, recorder.messages, 1)
	assert.Contains(t, recorder.messages[0], "objects left behind: {Contexts:1 ")
}
