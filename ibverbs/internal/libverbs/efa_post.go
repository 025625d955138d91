package libverbs

import (
	"math"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

// efaFlags are those that libefa takes. The others are left out: every message
// wakes an efa waiter, solicited or not, and UD has no read for a fence to wait for.
const efaFlags = verbs.IBV_SEND_SIGNALED | verbs.IBV_SEND_INLINE

type efaUD struct{ raw *verbs.QP }

func (p efaUD) PostSend(s *ffi.Stack, chain *verbs.SendWR) (*verbs.SendWR, error) {
	for wr := chain; wr != nil; wr = wr.Next {
		wr.SendFlags &= efaFlags
	}
	return verbs.PostSendDirect(s, p.raw, chain)
}

// PostRecv cuts each buffer to the 16 bits of a descriptor's length, where an
// old libefa keeps the low bits. No message is that long.
func (p efaUD) PostRecv(s *ffi.Stack, chain *verbs.RecvWR) (*verbs.RecvWR, error) {
	for wr := chain; wr != nil; wr = wr.Next {
		sges := unsafe.Slice(wr.SGList, wr.NumSGE)
		for i := range sges {
			sges[i].Length = min(sges[i].Length, math.MaxUint16)
		}
	}
	return verbs.PostRecvDirect(s, p.raw, chain)
}

// efaSRD receives as UD does.
type efaSRD struct {
	efaUD
	builder
}

func (p efaSRD) PostSend(s *ffi.Stack, chain *verbs.SendWR) (*verbs.SendWR, error) {
	return p.builder.PostSend(s, chain)
}
