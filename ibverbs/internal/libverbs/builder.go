package libverbs

import (
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// builder posts through the ibv_wr calls, on SRD and DC, whose requests each name a destination.
type builder struct {
	ex *verbs.QPEx
	dc *mlx5dv.QPEx // nil on SRD
	// flags are those that the provider takes.
	flags verbs.SendFlags
}

// PostSend posts all of the chain or none of it. Its operations must be among those
// that the QP was made for. It must fit the queue: on a full one, libmlx5's
// builders write over the last request (_common_wqe_init_op).
func (b builder) PostSend(s *ffi.Stack, chain *verbs.SendWR) (*verbs.SendWR, error) {
	verbs.WRStartDirect(s, b.ex)
	for wr := chain; wr != nil; wr = wr.Next {
		b.begin(s, wr)
		if sges := unsafe.Slice(wr.SGList, wr.NumSGE); wr.SendFlags&verbs.IBV_SEND_INLINE != 0 && len(sges) > 0 {
			// Package ibverbs gives inline data as one entry, and keeps it alive.
			verbs.WRSetInlineDataDirect(s, b.ex, unsafe.Slice(*(**byte)(unsafe.Pointer(&sges[0].Addr)), sges[0].Length))
		} else {
			verbs.WRSetSGEListDirect(s, b.ex, sges)
		}
		if to := driver.SRDTarget(wr); b.dc != nil {
			mlx5dv.WRSetDCAddrDirect(s, b.dc, to.AH, to.RemoteQPN, *driver.DCKey(wr))
		} else {
			verbs.WRSetUDAddrDirect(s, b.ex, to.AH, to.RemoteQPN, to.RemoteQKey)
		}
	}
	if err := verbs.WRCompleteDirect(s, b.ex); err != nil {
		return chain, err
	}
	return nil, nil
}

func (b builder) begin(s *ffi.Stack, wr *verbs.SendWR) {
	b.ex.WRID, b.ex.WRFlags = wr.WRID, wr.SendFlags&b.flags
	switch remote := wr.WR.RDMA(); wr.Opcode {
	case verbs.IBV_WR_RDMA_READ:
		verbs.WRRDMAReadDirect(s, b.ex, remote.RKey, remote.RemoteAddr)
	case verbs.IBV_WR_RDMA_WRITE:
		verbs.WRRDMAWriteDirect(s, b.ex, remote.RKey, remote.RemoteAddr)
	case verbs.IBV_WR_RDMA_WRITE_WITH_IMM:
		verbs.WRRDMAWriteImmDirect(s, b.ex, remote.RKey, remote.RemoteAddr, wr.ImmData())
	case verbs.IBV_WR_ATOMIC_CMP_AND_SWP:
		a := wr.WR.Atomic()
		verbs.WRAtomicCmpSwpDirect(s, b.ex, a.RKey, a.RemoteAddr, a.CompareAdd, a.Swap)
	case verbs.IBV_WR_ATOMIC_FETCH_AND_ADD:
		a := wr.WR.Atomic()
		verbs.WRAtomicFetchAddDirect(s, b.ex, a.RKey, a.RemoteAddr, a.CompareAdd)
	case verbs.IBV_WR_SEND_WITH_IMM:
		verbs.WRSendImmDirect(s, b.ex, wr.ImmData())
	default:
		verbs.WRSendDirect(s, b.ex)
	}
}
