package ibverbs

import (
	"sync/atomic"
	"unsafe"

	"github.com/genverbs/verbs"
)

// GRHSize is how many bytes at the start of a datagram's receive buffer are
// kept for a routing header. The message follows them.
const GRHSize = 40

// AH is an address handle: the destination of datagrams. It serves every UD QP
// on the same PD and port.
type AH struct {
	pd     *PD
	closed atomic.Bool
	target verbs.SendWRUD
	node   node
}

// CreateAH makes a handle for a UD QP's endpoint, or for a multicast group's
// with [MulticastQPN].
func (qp *QP) CreateAH(to Endpoint, route Route) (*AH, error) {
	return qp.createAH(to.QPN, to.QKey, func() (*verbs.AH, error) {
		if to.QPN > max24 {
			return nil, invalid("QPN %#x has more than 24 bits", to.QPN)
		}
		attr, err := qp.origin.path(to, route)
		if err != nil {
			return nil, err
		}
		return verbs.CreateAH(qp.pd.raw, &attr)
	})
}

// CreateReplyAH makes a handle for the sender of a datagram, from its
// completion and its receive buffer. The sender must have this QP's Q_Key.
func (qp *QP) CreateReplyAH(c Completion, received []byte) (*AH, error) {
	return qp.createAH(c.sourceQPN, qp.endpoint.QKey, func() (*verbs.AH, error) {
		switch {
		case !c.IsRecv():
			return nil, invalid("the completion is not that of a received datagram")
		case len(received) < GRHSize:
			return nil, invalid("the buffer has %d bytes, and its routing header takes %d", len(received), GRHSize)
		}
		var header verbs.GRH
		copy((*[GRHSize]byte)(unsafe.Pointer(&header))[:], received)
		return verbs.CreateAHFromWC(qp.pd.raw, &asWCs([]Completion{c})[0], &header, qp.origin.port)
	})
}

func (qp *QP) createAH(qpn, qkey uint32, create func() (*verbs.AH, error)) (*AH, error) {
	ah, err := use(&qp.node, func() (*AH, error) {
		if qp.kind != verbs.IBV_QPT_UD {
			return nil, invalid("the QP is %v, and only UD takes an address", qp.kind)
		}
		raw, err := create()
		if err != nil {
			return nil, err
		}
		ah := &AH{pd: qp.pd, target: verbs.SendWRUD{AH: raw, RemoteQPN: qpn, RemoteQKey: qkey}}
		ah.node.link(rankAH, ah.destroy, &qp.pd.node)
		return ah, nil
	})
	return ah, during("create address handle", err)
}

func (ah *AH) destroy() error {
	ah.closed.Store(true)
	ah.pd.closures.Add(1)
	// A provider reads the handle while it posts.
	for qp := range ah.pd.datagramQPs {
		qp.send.outwait()
	}
	return destroyed(verbs.DestroyAH(ah.target.AH))
}

// Close destroys the handle. Sends to it that have not completed may fail.
func (ah *AH) Close() error { return ah.node.close() }

// Raw returns the handle of package verbs, or nil after Close.
func (ah *AH) Raw() *verbs.AH { return handle(&ah.node, ah.target.AH) }
