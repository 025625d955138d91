package ibverbs

import (
	"fmt"

	"github.com/genverbs/verbs"
)

// MaxID is the highest ID that a request may have. Those above belong to this package.
const MaxID = 1<<63 - 1

// Send is a request for a send queue. The zero Send is an empty message.
// Its buffers are the device's until it, or a later request, has completed. On
// SRD a later request shows nothing.
type Send struct {
	// ID comes back in the completion. It is at most [MaxID].
	ID    uint64
	Op    Op
	Flags SendFlags
	// Imm goes to the peer with [OpSendImm] and [OpWriteImm], in host order.
	Imm uint32
	// Buffer, followed by More, is the data to send or write, or the room for
	// what a read or an atomic fetches.
	Buffer Buffer
	More   []Buffer
	// Inline is data to send or write in place of buffers. It needs no region,
	// is copied at once, and is limited by [QPConfig.MaxInline].
	Inline []byte
	// Remote is the target of a write, a read or an atomic.
	Remote Remote
	// To is the destination of a datagram, or of a request on a DCI.
	To *AH
	// Add is for [OpFetchAdd], and Compare and Swap are for [OpCompareSwap].
	Add, Compare, Swap uint64
	// InvalidateKey is for [OpInvalidate] and [OpSendInvalidate].
	InvalidateKey uint32
	// SRQN is the number of the peer's SRQ, for every request on an XRC QP: see [PD.AdoptQP].
	SRQN uint32
}

// Op is what a [Send] does.
type Op uint8

// The operations. UD has the first two, UC all but reads and atomics, and SRD sends, writes and reads.
const (
	// OpSend fills the peer's next receive.
	OpSend Op = iota
	// OpSendImm is OpSend with an immediate value.
	OpSendImm
	// OpSendInvalidate is OpSend, and revokes a key of the peer's type 2 [MW].
	OpSendInvalidate
	// OpWrite writes the peer's memory, unnoticed.
	OpWrite
	// OpWriteImm is OpWrite, and completes the peer's next receive with an immediate value.
	OpWriteImm
	// OpRead reads the peer's memory.
	OpRead
	// OpCompareSwap replaces 8 aligned bytes by Swap if they equal Compare, and fetches what they were.
	OpCompareSwap
	// OpFetchAdd adds Add to 8 aligned bytes, and fetches what they were.
	OpFetchAdd
	// OpInvalidate revokes a key of a local type 2 [MW].
	OpInvalidate
)

var opcodes = [...]verbs.WROpcode{
	OpSend: verbs.IBV_WR_SEND, OpSendImm: verbs.IBV_WR_SEND_WITH_IMM, OpSendInvalidate: verbs.IBV_WR_SEND_WITH_INV,
	OpWrite: verbs.IBV_WR_RDMA_WRITE, OpWriteImm: verbs.IBV_WR_RDMA_WRITE_WITH_IMM, OpRead: verbs.IBV_WR_RDMA_READ,
	OpCompareSwap: verbs.IBV_WR_ATOMIC_CMP_AND_SWP, OpFetchAdd: verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, OpInvalidate: verbs.IBV_WR_LOCAL_INV,
}

// String returns the operation's C name.
func (op Op) String() string {
	if int(op) >= len(opcodes) {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return opcodes[op].String()
}

// opSet has a bit for each Op.
type opSet uint32

const (
	allOps     opSet = 1<<len(opcodes) - 1
	messageOps opSet = 1<<OpSend | 1<<OpSendImm
	fetchesOps opSet = 1<<OpRead | 1<<OpCompareSwap | 1<<OpFetchAdd
)

func (s opSet) has(op Op) bool { return s>>op&1 != 0 }

// featuresOf returns what a device needs for an operation.
func featuresOf(opcode verbs.WROpcode) []Feature {
	switch opcode {
	case verbs.IBV_WR_SEND_WITH_IMM:
		return []Feature{FeatureSendImm}
	case verbs.IBV_WR_SEND_WITH_INV:
		return []Feature{FeatureSendInvalidate}
	case verbs.IBV_WR_RDMA_WRITE:
		return []Feature{FeatureWrite}
	case verbs.IBV_WR_RDMA_WRITE_WITH_IMM:
		return []Feature{FeatureWrite, FeatureWriteImm}
	case verbs.IBV_WR_RDMA_READ:
		return []Feature{FeatureRead}
	case verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WR_ATOMIC_FETCH_AND_ADD:
		return []Feature{FeatureAtomics}
	}
	return nil
}

// lacking returns why the device cannot do an operation, or nil.
func (d *Device) lacking(op Op) error {
	for _, f := range featuresOf(opcodes[op]) {
		if err := d.Supports(f); err != nil {
			return err
		}
	}
	return nil
}

// SendFlags are the options of a [Send].
type SendFlags uint8

// The options.
const (
	// Fence holds the request back until earlier reads and atomics are done.
	Fence = SendFlags(verbs.IBV_SEND_FENCE)
	// Unsignaled gives a completion only on failure. The request keeps its
	// place in the queue until a later one's completion has been taken.
	Unsignaled = SendFlags(verbs.IBV_SEND_SIGNALED)
	// Solicited wakes a peer that waits with [CQConfig.SolicitedOnly].
	Solicited = SendFlags(verbs.IBV_SEND_SOLICITED)

	knownFlags = Fence | Unsignaled | Solicited
)

func (f SendFlags) toC() verbs.SendFlags { return verbs.SendFlags(f ^ Unsignaled) }
