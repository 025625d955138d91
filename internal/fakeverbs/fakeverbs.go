// Package fakeverbs is a provider for the tests that need C: error conventions,
// dispatch tables and direct calls. It stands in front of libmlx5, on the adapter
// of package emulated, in a library that is named after another provider.
package fakeverbs

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"structs"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
	"github.com/genverbs/verbs/internal/testenv"
)

// Provider is the one whose name and ways of failing the fake takes.
type Provider uintptr

// The providers.
const (
	// MLX5 wants the CQ's spinlock to post.
	MLX5 Provider = iota
	// RXE fails a post with no bad request, and says ENOSPC for a full queue in ibv_wr_complete.
	RXE
	// SIW returns negative errors, and 0 from a send chain accepted in part.
	SIW
	EFA
	// Unknown is a provider that no caller has heard of.
	Unknown
)

// Providers lists them all.
var Providers = []Provider{MLX5, RXE, SIW, EFA, Unknown}

func (p Provider) String() string { return [...]string{"mlx5", "rxe", "siw", "efa", "unknown"}[p] }

// Verb is a call of the data path.
type Verb int

// The verbs.
const (
	PollCQ Verb = iota
	ReqNotifyCQ
	PostSend
	PostRecv
	StartPoll
	NextPoll
	verbCount
)

func (v Verb) String() string {
	return "ibv_" + [...]string{"poll_cq", "req_notify_cq", "post_send", "post_recv", "start_poll", "next_poll"}[v]
}

// Moment is a point within a verb.
type Moment int64

// The moments.
const (
	BeforeArm      Moment = iota + 1 // arming was called and has not taken effect
	AfterArm                         // it has, and the call has not returned
	AfterEmptyPoll                   // a poll found nothing and has not returned
	AfterEvent                       // an event was read and the call has not returned
)

func (m Moment) String() string {
	return [...]string{"before arm", "after arm", "after empty poll", "after event"}[m-1]
}

// Fake is struct state.
type Fake struct {
	_     structs.HostLayout
	verbs [verbCount]struct{ calls, direct, errno, room atomic.Int64 }
	// LockWaits counts the calls that wanted a spinlock which code in Go held.
	LockWaits       atomic.Int64
	directLockWaits atomic.Int64
	moment          atomic.Int64
	cq              atomic.Pointer[verbs.CQ]
}

// Config describes the fake.
type Config struct {
	Provider Provider
	// Basic leaves out extended CQs and flush, besides what [emulated.Basic] does.
	Basic bool
}

// Open opens the emulated device behind the fake, for one test at a time. The test fails if
// it leaves an object behind, or if a direct call wanted a spinlock that code in Go held.
func Open(tb testing.TB, config Config) (*verbs.Context, *Fake) {
	tb.Helper()
	name := emulated.Device(tb)
	var basic uintptr
	if config.Basic {
		emulated.Basic(tb)
		basic = 1
	}
	context := rawtest.Open(tb, name)
	state, _ := ffi.Call(load(tb, config.Provider), uintptr(unsafe.Pointer(context)), uintptr(config.Provider), basic, 0, 0, 0)
	f, objects := (*Fake)(ffi.Pointer(state)), emulated.Objects()
	tb.Cleanup(func() {
		assert.Equal(tb, objects, emulated.Objects(), "objects were left behind")
		assert.Zero(tb, f.directLockWaits.Load(), "direct calls wanted a spinlock that code in Go held")
	})
	return context, f
}

//go:embed csrc/provider.c
var source string

var loaded = map[Provider]ffi.Func{}

// load returns fake_wrap from a library with the provider's name.
func load(tb testing.TB, p Provider) ffi.Func {
	if loaded[p] == 0 {
		path := filepath.Join(tb.TempDir(), "lib"+p.String()+"-rdmav34.so")
		cmd := exec.Command(testenv.Tool(tb, "gcc"), "-shared", "-fPIC", "-Wall", "-Werror", "-D_GNU_SOURCE", "-pthread",
			"-isystem", testenv.Include(tb), "-o", path, "-x", "c", "-", "-libverbs")
		cmd.Stdin, cmd.Stderr = strings.NewReader(source), os.Stderr
		require.NoError(tb, cmd.Run())
		wrap, err := ffi.NewLibrary(path).Symbol("fake_wrap").Resolve()
		require.NoError(tb, err)
		loaded[p] = wrap
	}
	return loaded[p]
}

// Calls returns how often a verb was called, and how often by the direct path.
func (f *Fake) Calls(v Verb) (all, direct int64) {
	return f.verbs[v].calls.Load(), f.verbs[v].direct.Load()
}

// Fail makes the next call of a verb fail.
func (f *Fake) Fail(v Verb, errno syscall.Errno) { f.verbs[v].errno.Store(int64(errno)) }

// Limit makes the queues of [PostSend] or [PostRecv] full after that many more requests.
func (f *Fake) Limit(v Verb, requests int64) { f.verbs[v].room.Store(requests) }

// ReleaseAt ends an [emulated.Hold] when a CQ next reaches a moment.
func (f *Fake) ReleaseAt(cq emulated.CQ, moment Moment) {
	if moment == AfterEvent {
		emulated.ReleaseAfterEvent()
		return
	}
	f.cq.Store(cq.State().Handle)
	f.moment.Store(int64(moment))
}
