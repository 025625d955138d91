//go:build linux && !android && !nordma && (amd64 || arm64 || (cgo && (ppc64le || riscv64)))

package bench

import (
	"unsafe"

	"github.com/genverbs/verbs/ffi"
)

// cLoops names the functions in testdata/loops.c.
var cLoops = map[call]string{
	poll: "poll_loop", postSend: "post_send_loop", postRecv: "post_recv_loop",
	pollEx: "poll_ex_loop", postSendEx: "post_send_ex_loop", write: "write_loop",
}

var implC = impl{name: "c", loops: map[call]loop{
	poll:       func(w *work, n int) int { return runC(w, n, w.cq, &w.wc[0]) },
	postSend:   func(w *work, n int) int { return runC(w, n, w.qp, &w.sends[0]) },
	postRecv:   func(w *work, n int) int { return runC(w, n, w.qp, &w.recvs[0]) },
	pollEx:     func(w *work, n int) int { return runC(w, n, w.cqEx, &w.wc[0]) },
	postSendEx: func(w *work, n int) int { return runC(w, n, w.qpEx, &w.sges[0]) },
	write:      func(w *work, n int) int { return runC(w, n, w.qp, &w.sends[0]) },
}}

// runC enters C once for all n batches.
func runC[Queue, Entry any](w *work, n int, queue *Queue, entries *Entry) int {
	done, _ := ffi.Call(w.cLoop, uintptr(n), uintptr(unsafe.Pointer(queue)), uintptr(unsafe.Pointer(entries)),
		uintptr(len(w.wc)), uintptr(unsafe.Pointer(&w.wc[0])), 0)
	return int(done)
}
