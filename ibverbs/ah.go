package ibverbs

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
)

// GRHSize is how many bytes at the start of a UD datagram's receive buffer are
// kept for a routing header. The message follows them.
const GRHSize = 40

// AH is an address handle: the destination of datagrams. It serves every UD QP
// on the same PD and port. Once its local address has been removed, sends to
// it are refused with [ErrAddressGone], even if the address returns: make another.
type AH struct {
	pd        *PD
	closed    atomic.Bool // or its binding is lost
	destroyed atomic.Bool
	binding   address.Binding
	target    verbs.SendWRUD
	node      node
}

// CreateAH makes a handle for a UD QP's endpoint, or for a multicast group's
// with [MulticastQPN].
func (qp *QP) CreateAH(to Endpoint, route Route) (*AH, error) {
	return qp.createAH(to.QPN, func() uint32 { return to.QKey }, func(ah *AH) (*verbs.AH, error) {
		if to.QPN > max24 {
			return nil, invalid("QPN %#x has more than 24 bits", to.QPN)
		}
		attr, err := qp.origin.Path(to.GID, to.LID, address.Route(route))
		if err != nil {
			return nil, err
		}
		raw, err := qp.node.device.driver.CreateAH(qp.pd.raw, &attr)
		if err != nil {
			return nil, qp.origin.Refused(err)
		}
		if ah.binding.Bind(&qp.origin, &attr, ah.refuse) != nil || ah.binding.Confirm() != nil {
			ah.refuse()
		}
		return raw, nil
	})
}

// CreateReplyAH makes a handle for the sender of a datagram, from its
// completion and its receive buffer. The sender must have this QP's Q_Key.
func (qp *QP) CreateReplyAH(c Completion, received []byte) (*AH, error) {
	return qp.createAH(c.sourceQPN, func() uint32 { return qp.endpoint.QKey }, func(ah *AH) (*verbs.AH, error) {
		switch lack := qp.node.device.Supports(FeatureReplyAH); {
		case !c.IsRecv():
			return nil, invalid("the completion is not that of a received datagram")
		case lack != nil:
			return nil, fmt.Errorf("%w, so put the sender's Endpoint in a message", lack)
		case len(received) < GRHSize:
			return nil, invalid("the buffer has %d bytes, and its routing header takes %d", len(received), GRHSize)
		}
		var header verbs.GRH
		copy((*[GRHSize]byte)(unsafe.Pointer(&header))[:], received)
		raw, err := qp.node.device.driver.CreateAHFromWC(qp.pd.raw, &asWCs([]Completion{c})[0], &header, qp.origin.Port)
		if err == nil && ah.binding.BindReply(&qp.origin, &header, ah.refuse) != nil {
			ah.refuse()
		}
		return raw, err
	})
}

func (qp *QP) createAH(qpn uint32, qkey func() uint32, create func(ah *AH) (*verbs.AH, error)) (*AH, error) {
	ah, err := use(qp, func() (*AH, error) {
		if !qp.takesDatagrams() {
			return nil, invalid("the QP is %v, and only UD and SRD take an address", qp.kind)
		}
		return use(qp.pd, func() (*AH, error) {
			ah := &AH{pd: qp.pd}
			raw, err := create(ah)
			if err != nil {
				return nil, err
			}
			ah.target = verbs.SendWRUD{AH: raw, RemoteQPN: qpn, RemoteQKey: qkey()}
			ah.node.link(lifetime.Spec{Rank: rankAH, Destroy: ah.destroy}, qp.pd)
			return ah, nil
		})
	})
	return ah, during("create address handle", err)
}

// refuse ends the posts to the handle.
func (ah *AH) refuse() {
	ah.closed.Store(true)
	ah.pd.closures.Add(1)
}

// refusal says why refuse was called.
func (ah *AH) refusal() error {
	if !ah.destroyed.Load() {
		return ah.binding.Confirm()
	}
	return ErrClosed
}

func (ah *AH) destroy() error {
	d := ah.node.device
	ah.destroyed.Store(true)
	ah.refuse()
	ah.pd.waitForDatagramPosts()
	ah.binding.Release()
	return d.destroyed(d.driver.DestroyAH(ah.target.AH))
}

// Close destroys the handle. Sends to it that have not completed may fail.
func (ah *AH) Close() error { return closeObject(ah) }

// Raw returns the handle of package verbs, or nil after Close.
func (ah *AH) Raw() *verbs.AH { return handle(ah, func() *verbs.AH { return ah.target.AH }) }
