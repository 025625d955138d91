//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"syscall"
	"testing"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

// work is what a loop runs on. Each slice holds one batch, and is reused.
type work struct {
	queues
	stack    *ffi.Stack
	cLoop    ffi.Func
	pollAttr verbs.PollCQAttr
	wc       []verbs.WC
	sges     []verbs.SGE
	sends    []verbs.SendWR
	recvs    []verbs.RecvWR
}

func newWork(tb testing.TB, c call, batch int, offHeap bool) *work {
	w := &work{
		queues: newQueues(tb, c == pollEx || c == postSendEx),
		stack:  own(tb, (*ffi.Stack).Close)(ffi.NewStack()),
		cLoop:  resolve(tb, libraries(tb).loops, cLoops[c]),
		wc:     make([]verbs.WC, batch),
		sges:   allocate[verbs.SGE](tb, batch, offHeap),
		sends:  allocate[verbs.SendWR](tb, batch, offHeap),
		recvs:  allocate[verbs.RecvWR](tb, batch, offHeap),
	}
	for i := range batch {
		w.sges[i] = verbs.NewSGE(buffer[i*messageSize:][:messageSize], w.mr.LKey)
		send, recv := &w.sends[i], &w.recvs[i]
		send.WRID, recv.WRID = uint64(i+1), uint64(i+1)
		send.SetSGList(w.sges[i : i+1])
		recv.SetSGList(w.sges[i : i+1])
		send.Opcode, send.SendFlags = verbs.IBV_WR_SEND, verbs.IBV_SEND_SIGNALED
		if c == write {
			send.Opcode = verbs.IBV_WR_RDMA_WRITE
			send.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: w.sges[i].Addr + depth*messageSize, RKey: w.mr.RKey})
		}
		if i > 0 {
			w.sends[i-1].Next, w.recvs[i-1].Next = send, recv
		}
	}
	return w
}

func allocate[T any](tb testing.TB, n int, offHeap bool) []T {
	if !offHeap {
		return make([]T, n)
	}
	var zero T
	memory := own(tb, syscall.Munmap)(syscall.Mmap(-1, 0, n*int(unsafe.Sizeof(zero)),
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON))
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}
