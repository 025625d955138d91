package address

import (
	"encoding/binary"
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

// HeaderSize is the room for a routing header at the start of a datagram.
const HeaderSize = 40

// Header is what a datagram's routing header says.
type Header struct {
	From, To     netip.Addr
	TrafficClass uint8
	FlowLabel    uint32
	// OverUDP means RoCE v2.
	OverUDP bool
}

// ParseHeader reads a GRH or an IPv6 header, which are alike, or an IPv4
// header. That takes the last 20 bytes, and what precedes it is undefined.
func ParseHeader(h *[HeaderSize]byte) (Header, bool) {
	const ecn = 3 // the network's, not the sender's
	first, v4 := binary.BigEndian.Uint32(h[:]), h[20:]
	switch {
	case v4[0] == 0x45 && (first>>28 != 6 || sumsUp(v4)):
		return Header{From: netip.AddrFrom4([4]byte(v4[12:])), To: netip.AddrFrom4([4]byte(v4[16:])), TrafficClass: v4[1] &^ ecn, OverUDP: true}, true
	case first>>28 != 6:
		return Header{}, false
	}
	header := Header{
		From: netip.AddrFrom16([16]byte(h[8:])).Unmap(), To: netip.AddrFrom16([16]byte(h[24:])).Unmap(),
		TrafficClass: uint8(first >> 20), FlowLabel: first & (1<<20 - 1), OverUDP: h[6] == syscall.IPPROTO_UDP,
	}
	if header.OverUDP {
		header.TrafficClass &^= ecn
	}
	return header, true
}

// sumsUp checks an IPv4 header's checksum.
func sumsUp(header []byte) bool {
	sum := 0
	for i := 0; i < len(header); i += 2 {
		sum += int(binary.BigEndian.Uint16(header[i:]))
	}
	return sum%0xffff == 0
}

// Reply returns the path to a datagram's sender, and where it starts: at the
// address that the datagram was sent to, or for a group at the QP's own. With
// no route it takes the datagram's.
func (o *Origin) Reply(wc *verbs.WC, header *[HeaderSize]byte, route *Route) (from *Origin, path verbs.AHAttr, err error) {
	var h Header
	if from = o; wc.WCFlags&verbs.IBV_WC_GRH != 0 {
		var valid bool
		if h, valid = ParseHeader(header); !valid {
			return nil, path, errs.Invalid("the buffer does not start with a routing header")
		}
		if from, err = o.addressedBy(h); err != nil {
			return nil, path, err
		}
	}
	if route == nil {
		route = &Route{TrafficClass: h.TrafficClass, FlowLabel: h.FlowLabel, ServiceLevel: wc.SL & 15}
	}
	path, err = from.Path(h.From, wc.SLID, *route)
	if !h.To.IsMulticast() && o.Attr.LinkLayer == verbs.IBV_LINK_LAYER_INFINIBAND {
		path.SrcPathBits = wc.DLIDPathBits
	}
	return from, path, err
}

func (o *Origin) addressedBy(h Header) (*Origin, error) {
	suits := func(g GID) bool {
		if h.OverUDP != (g.Type == verbs.IBV_GID_TYPE_ROCE_V2) {
			return false
		}
		return g.Addr == h.To || h.To.IsMulticast() && (!h.OverUDP || g.Addr.Is4() == h.From.Is4())
	}
	if suits(o.GID) {
		return o, nil
	}
	t := o.table
	t.viewing.Lock()
	defer t.viewing.Unlock()
	port, _, err := t.port(o.Port)
	if err != nil {
		return nil, err
	}
	i := Best(port.GIDs, func(g GID) bool { return suits(g) && g.Interface == o.GID.Interface })
	if i < 0 {
		i = Best(port.GIDs, suits)
	}
	if i < 0 {
		return nil, errs.Invalid("the datagram went from %v to %v, and port %d has no address to answer that from", h.From, h.To, o.Port)
	}
	other := *o
	other.GID = port.GIDs[i]
	return &other, nil
}
