package ibverbs

import (
	"fmt"
	"sync/atomic"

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
	lost      func() error // binding.Confirm
	target    verbs.SendWRUD
	dcKey     uint64
	node      node
}

// CreateAH makes a handle for the endpoint of a UD, SRD or DCT QP, or for a multicast
// group's with [MulticastQPN]. On RoCE it waits while the kernel finds the next hop, and
// may fail with [ErrUnreachable]. It calls ibv_create_ah.
func (qp *QP) CreateAH(to Endpoint, route Route) (*AH, error) {
	return qp.createAH(func(ah *AH) (*address.Origin, verbs.AHAttr, error) {
		if to.QPN > max24 {
			return nil, verbs.AHAttr{}, invalid("QPN %#x has more than 24 bits", to.QPN)
		}
		ah.target.RemoteQPN, ah.target.RemoteQKey, ah.dcKey = to.QPN, to.QKey, to.DCKey
		path, err := qp.origin.Path(to.GID, to.LID, address.Route(route))
		return &qp.origin, path, err
	})
}

// CreateReplyAH makes a handle for the sender of a datagram, from its
// completion and its receive buffer. The sender must have this QP's Q_Key.
// Replies come from the address that the datagram was sent to, or from the QP's
// own if that is a group's. They have the datagram's service level, traffic
// class and flow label.
func (qp *QP) CreateReplyAH(c Completion, received []byte) (*AH, error) {
	return qp.createReplyAH(c, received, nil)
}

// CreateReplyAHWithRoute is [QP.CreateReplyAH] for replies that take another route.
func (qp *QP) CreateReplyAHWithRoute(c Completion, received []byte, route Route) (*AH, error) {
	return qp.createReplyAH(c, received, new(address.Route(route)))
}

func (qp *QP) createReplyAH(c Completion, received []byte, route *address.Route) (*AH, error) {
	return qp.createAH(func(ah *AH) (_ *address.Origin, none verbs.AHAttr, _ error) {
		switch lack := qp.node.device.Supports(FeatureReplyAH); {
		case qp.transport.noReceives:
			return nil, none, invalid("a DC message does not name its sender's DCT, so put that Endpoint in a message")
		case !c.IsRecv():
			return nil, none, invalid("the completion is not that of a received datagram")
		case lack != nil:
			return nil, none, fmt.Errorf("%w, so put the sender's Endpoint in a message", lack)
		case len(received) < GRHSize:
			return nil, none, invalid("the buffer has %d bytes, and its routing header takes %d", len(received), GRHSize)
		}
		ah.target.RemoteQPN, ah.target.RemoteQKey = c.SourceQPN(), qp.Endpoint().QKey
		return qp.origin.Reply(&asWCs([]Completion{c})[0], (*[GRHSize]byte)(received), route)
	})
}

// createAH calls aim for the QPN, the key and the path.
func (qp *QP) createAH(aim func(*AH) (*address.Origin, verbs.AHAttr, error)) (*AH, error) {
	ah, err := use(qp, func() (*AH, error) {
		if !qp.takesDatagrams() {
			return nil, invalid("the QP is %s, and only UD, SRD and DCI take an address", qp.transport.name)
		}
		return use(qp.pd, func() (*AH, error) {
			ah := &AH{pd: qp.pd}
			ah.lost = ah.binding.Confirm
			from, path, err := aim(ah)
			if err != nil {
				return nil, err
			}
			if ah.target.AH, err = qp.node.device.driver.CreateAH(qp.pd.raw, &path); err != nil {
				return nil, from.Refused(err)
			}
			if ah.binding.Bind(from, &path, ah.refuse) != nil || ah.binding.Confirm() != nil {
				ah.refuse()
			}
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

// refusal says why refuse was called. It loads no atomic pointer, which would move every Send's data to the heap.
func (ah *AH) refusal() error {
	if !ah.destroyed.Load() {
		return ah.lost()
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
