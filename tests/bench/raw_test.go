//go:build linux && !android && !nordma && (amd64 || arm64)

package bench

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/cachedir"
	"github.com/genverbs/verbs/internal/rawtest"
	"github.com/genverbs/verbs/internal/testenv"
)

// rawQueues is struct queues of testdata/loops.c.
type rawQueues struct {
	qp             *verbs.QP
	sendCQ, recvCQ *verbs.CQ
	from, to       uint64
	lkey           uint32
	batch          int32
	// These are for post_ops.
	rkey          uint32
	opcode        verbs.WROpcode
	flags         verbs.SendFlags
	length, every int32
}

const remoteAccess = verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_WRITE

func offHeap[T any](tb testing.TB, n int) []T {
	memory := rawtest.Own(tb, syscall.Munmap)(syscall.Mmap(-1, 0, n*int(unsafe.Sizeof(*new(T))),
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

func newRawQueues(tb testing.TB, s shape) *rawQueues {
	context := rawtest.Open(tb, deviceName(tb))
	pd := rawtest.Own(tb, verbs.DeallocPD)(verbs.AllocPD(context))
	memory := offHeap[byte](tb, (largest+lap)*messageSize)
	mr := rawtest.Own(tb, verbs.DeregMR)(verbs.RegMR(pd, memory, verbs.IBV_ACCESS_LOCAL_WRITE|remoteAccess))
	from := uint64(uintptr(mr.Addr))
	q := &rawQueues{from: from, to: from + largest*messageSize, lkey: mr.LKey, rkey: mr.RKey, batch: int32(s.batch)}

	var channel *verbs.CompChannel
	if s.waits {
		channel = rawtest.Own(tb, verbs.DestroyCompChannel)(verbs.CreateCompChannel(context))
	}
	for _, cq := range []**verbs.CQ{&q.sendCQ, &q.recvCQ} {
		if s.extended {
			ex, err := verbs.CreateCQEx(context, &verbs.CQInitAttrEx{CQE: uint32(s.depth), WCFlags: verbs.IBV_WC_STANDARD_FLAGS})
			*cq = rawtest.Own(tb, verbs.DestroyCQ)(verbs.CQExToCQ(ex), err)
		} else {
			*cq = rawtest.Own(tb, verbs.DestroyCQ)(verbs.CreateCQ(context, int32(s.depth), 0, channel, 0))
		}
	}
	q.qp = rawtest.Own(tb, verbs.DestroyQP)(verbs.CreateQP(pd, &verbs.QPInitAttr{
		SendCQ: q.sendCQ, RecvCQ: q.recvCQ, QPType: verbs.IBV_QPT_RC,
		Cap: verbs.QPCap{MaxSendWR: uint32(s.depth), MaxRecvWR: uint32(s.depth), MaxSendSGE: 1, MaxRecvSGE: 1, MaxInlineData: inlineSize},
	}))
	var portAttr verbs.PortAttr
	require.NoError(tb, verbs.QueryPort(context, uint8(*port), &portAttr))
	rawtest.Connect(tb, q.qp, q.qp.QPNum, func(attr *verbs.QPAttr) {
		attr.QPAccessFlags = remoteAccess
		attr.PortNum, attr.AHAttr.PortNum, attr.AHAttr.DLID, attr.AHAttr.GRH.SGIDIndex = uint8(*port), uint8(*port), portAttr.LID, uint8(*gidIndex)
		require.NoError(tb, verbs.QueryGID(context, uint8(*port), int32(*gidIndex), &attr.AHAttr.GRH.DGID))
	})
	return q
}

//go:embed testdata/loops.c
var loopsSource string

// buildLoops returns the library of loops, which it compiles once.
func buildLoops(tb testing.TB) *ffi.Library {
	args := []string{"-O2", "-Wall", "-shared", "-fPIC", "-x", "c", "-", "-libverbs"}
	dir, err := cachedir.Path("bench", fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, args, loopsSource))))
	require.NoError(tb, err)
	if _, err := os.Stat(dir); err != nil {
		require.NoError(tb, cachedir.Publish(dir, func(staging string) error {
			cmd := exec.Command(testenv.Tool(tb, "gcc"), append(args, "-o", filepath.Join(staging, "loops.so"))...)
			cmd.Stdin, cmd.Stderr = strings.NewReader(loopsSource), os.Stderr
			return cmd.Run()
		}))
	}
	return ffi.NewLibrary(filepath.Join(dir, "loops.so"))
}

// inC returns a loop that enters C once.
func (q *rawQueues) inC(tb testing.TB, name string) loop {
	fn, err := buildLoops(tb).Symbol(name).Resolve()
	require.NoError(tb, err)
	return func(n int) int {
		sum, _ := ffi.Call(fn, uintptr(unsafe.Pointer(q)), uintptr(n), 0, 0, 0, 0)
		return int(sum)
	}
}

var implC = impl{
	name: "c", extended: true,
	calls: func(tb testing.TB, s shape) calls {
		q, poll := newRawQueues(tb, s), "poll_both"
		if s.extended {
			poll += "_extended"
		}
		return calls{q.inC(tb, "post_sends"), q.inC(tb, "post_recvs"), q.inC(tb, poll)}
	},
	job: jobInC,
}
