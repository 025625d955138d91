package driver

import (
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
)

// Queues manages CQs, QPs and SRQs.
type Queues interface {
	CreateCQ(config CQConfig) (CQ, error)
	// ResizeCQ keeps the CQ's entries, and updates Raw.CQE.
	ResizeCQ(cq CQ, size int) error
	ModifyCQ(cq CQ, attr *verbs.ModifyCQAttr) error
	DestroyCQ(cq CQ) error

	// CreateQP updates attr.Cap. With IBV_QP_EX_WITH_FLUSH in attr.SendOpsFlags
	// the QP takes PostFlush.
	CreateQP(attr *verbs.QPInitAttrEx) (QP, error)
	// CreateDCT makes a QP of type [DCT] that admits the requests which carry key.
	CreateDCT(attr *verbs.QPInitAttrEx, key uint64) (QP, error)
	// ModifyQP updates Raw.State. It may overlap posts, unless it resets the QP.
	ModifyQP(qp QP, attr *verbs.QPAttr, mask verbs.QPAttrMask) error
	// QueryState may overlap any call but DestroyQP.
	QueryState(qp QP) (verbs.QPState, error)
	// QueryQP describes a QP that was not made by CreateQP. Of init it fills in Cap and SQSigAll.
	QueryQP(raw *verbs.QP, attr *verbs.QPAttr, init *verbs.QPInitAttr) (QP, error)
	DestroyQP(qp QP) error
	// BindMW posts the bind of a type 1 window, and updates mw.RKey.
	BindMW(qp QP, mw *verbs.MW, bind *verbs.MWBind) error
	PostFlush(qp QP, flush Flush) error

	// CreateSRQ updates attr.Attr.
	CreateSRQ(pd *verbs.PD, attr *verbs.SRQInitAttr) (SRQ, error)
	SetSRQLimit(srq SRQ, limit uint32) error
	DestroySRQ(srq SRQ) error
}

// CQConfig describes a CQ.
type CQConfig struct {
	Size, Vector int
	Channel      *verbs.CompChannel // nil for a CQ that is never armed
	// Extended is a wish. Timestamps is a demand, which a device that cannot
	// meet it refuses with errors.ErrUnsupported.
	Extended, Timestamps bool
}

// CQ is a completion queue.
type CQ struct {
	Raw *verbs.CQ
	// Ex is set if the CQ is to be polled with the extended verbs, and Fields
	// then has what may be read from it.
	Ex     *verbs.CQEx
	Fields verbs.CreateCQWCFlags
	// Unlocked, if it is set, may start and end a poll of Ex for as long as one
	// caller has the CQ to itself. It skips the provider's lock.
	Unlocked *pollex.Bracket
	// Completions is nil if the caller is to call package verbs itself, which
	// saves the data path an indirect call.
	Completions Completions
}

// QP is a queue pair. Sends and Recvs are nil as [CQ.Completions] is.
type QP struct {
	Raw   *verbs.QP
	Ex    *verbs.QPEx
	Sends Sends
	Recvs Recvs
	// Poster, if it is set, posts in place of package verbs. Raw stays usable.
	Poster Poster
	// MaxRDMASize is the most bytes in a read or a write on SRD, whose sends have the port's limit.
	MaxRDMASize uint32
}

// Poster posts through a provider that needs more than one call of
// ibv_post_send or ibv_post_recv. It calls on the stack, which may be nil.
type Poster interface {
	// PostSend must not overlap a direct poll of the send CQ. It may clear flags that mean nothing to the device.
	PostSend(stack *ffi.Stack, chain *verbs.SendWR) (bad *verbs.SendWR, err error)
	// PostRecv may shorten the chain's scatter entries.
	PostRecv(stack *ffi.Stack, chain *verbs.RecvWR) (bad *verbs.RecvWR, err error)
}

// SRQ is a shared receive queue. Recvs is nil as [CQ.Completions] is.
type SRQ struct {
	Raw   *verbs.SRQ
	Recvs Recvs
}

// Completions is the data path of a CQ.
type Completions interface {
	Poll(wcs []verbs.WC) (int, error)
	Arm(solicitedOnly bool) error
}

// Sends is the data path of a send queue. It keeps no pointer into the chain.
type Sends interface {
	PostSend(chain *verbs.SendWR) (bad *verbs.SendWR, err error)
}

// Recvs is the data path of a receive queue. It keeps no pointer into the chain.
type Recvs interface {
	PostRecv(chain *verbs.RecvWR) (bad *verbs.RecvWR, err error)
}

// Flush is a signalled request to flush a range of the peer's memory.
type Flush struct {
	ID, Addr, Length uint64
	Key              uint32
	Placement        verbs.PlacementType
}

// SRD is the type of a QP for EFA's scalable reliable datagrams.
const SRD = verbs.IBV_QPT_DRIVER

// The two ends of mlx5's dynamically connected transport, on a device with the
// quirk HasDC. To libibverbs both are IBV_QPT_DRIVER, so Raw.QPType does not tell
// them apart. The rules are the kernel's, in modify_dci_qp_is_ok and mlx5_ib_modify_dct.
const (
	// DCI is an initiator. It has no receive queue, and sends, writes, reads and
	// atomics that are reliable and in order, each to the target of [SRDTarget] and
	// [DCKey]. It fails, flushes and resets as an RC QP does. Its transitions take:
	//
	//	INIT  PKEY_INDEX, PORT
	//	RTR   PATH_MTU, and optionally AV for the local half of the path
	//	RTS   TIMEOUT, RETRY_CNT, RNR_RETRY, MAX_QP_RD_ATOMIC, SQ_PSN
	DCI verbs.QPType = 0x1001
	// DCT is a target. It has no send queue, and receives through an SRQ. It has
	// no number before RTR, no event, and no state after RTR: neither a refused
	// request nor ModifyQP fails or resets it. DestroyQP stops it, and removes its
	// completions from the CQ. Its transitions take:
	//
	//	INIT  ACCESS_FLAGS, PKEY_INDEX, PORT
	//	RTR   MIN_RNR_TIMER, PATH_MTU, and AV for the local half of the path
	DCT verbs.QPType = 0x1002
)

// DCKey returns where a request on a DCI keeps its target's access key: just before [SRDTarget].
func DCKey(wr *verbs.SendWR) *uint64 {
	return (*uint64)(unsafe.Add(unsafe.Pointer(SRDTarget(wr)), -8))
}

// SRDTarget returns where a request on an SRD QP or a DCI keeps its destination. A read
// or a write needs the usual place for its remote address, so this is the end
// of the request, which only a window's bind uses. It hides the address handle
// from the garbage collector.
func SRDTarget(wr *verbs.SendWR) *verbs.SendWRUD {
	return (*verbs.SendWRUD)(unsafe.Add(unsafe.Pointer(wr), unsafe.Sizeof(*wr)-unsafe.Sizeof(verbs.SendWRUD{})))
}

// FlushCapabilities are the kernel's IB_UVERBS_DEVICE_FLUSH_GLOBAL and
// IB_UVERBS_DEVICE_FLUSH_PERSISTENT in DeviceCapFlagsEx. verbs.h does not name them.
const FlushCapabilities = 1<<38 | 1<<39
