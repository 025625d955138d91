package ibverbs

import (
	"encoding/binary"
	"net/netip"

	"github.com/genverbs/verbs"
)

// Endpoint is what a peer needs to reach a QP. It marshals as JSON and as binary.
type Endpoint struct {
	// GID is the port's address. InfiniBand needs it only between subnets.
	GID netip.Addr
	// LID is the port's address within an InfiniBand subnet. For a peer in
	// another, set it to the router's, unless both GIDs have a floating LID.
	LID uint16
	// QPN is the QP's number, and PSN that of the first packet that it will send.
	QPN, PSN uint32
	// QKey is what a datagram for the QP must carry.
	QKey uint32
	// MTU is the largest that the port takes, or 0 if unknown.
	MTU verbs.MTU
	// MaxReads is how many reads and atomics the QP serves at once. 0 is taken as 1.
	MaxReads uint8
	// DCKey is what a request for a DCT must carry.
	DCKey uint64 `json:",omitzero"`
}

// An endpoint with no DCKey keeps the first format, which every release reads.
const endpointVersion, dcEndpointVersion = 1, 2

// wireEndpoint is the binary form, in network order. A GID of zeros is none.
type wireEndpoint struct {
	Version, MTU, MaxReads uint8
	LID                    uint16
	QPN, PSN, QKey         uint32
	GID                    [16]byte
}

type wireDCEndpoint struct {
	Base  wireEndpoint
	DCKey uint64
}

// MarshalBinary returns 33 bytes, or 41 with a DCKey, of which the first is the format's version.
func (e Endpoint) MarshalBinary() ([]byte, error) {
	if e.MTU > verbs.IBV_MTU_4096 {
		return nil, invalid("the endpoint's MTU is %v", e.MTU)
	}
	w := wireEndpoint{
		Version: endpointVersion, MTU: uint8(e.MTU), MaxReads: e.MaxReads, LID: e.LID, QPN: e.QPN, PSN: e.PSN, QKey: e.QKey, GID: e.GID.As16(),
	}
	if e.DCKey == 0 {
		return binary.Append(nil, binary.BigEndian, w)
	}
	w.Version = dcEndpointVersion
	return binary.Append(nil, binary.BigEndian, wireDCEndpoint{w, e.DCKey})
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (e *Endpoint) UnmarshalBinary(data []byte) (err error) {
	var all wireDCEndpoint
	if len(data) > 0 && data[0] >= dcEndpointVersion {
		all, err = decode[wireDCEndpoint]("endpoint", dcEndpointVersion, data)
	} else {
		all.Base, err = decode[wireEndpoint]("endpoint", endpointVersion, data)
	}
	if err != nil {
		return err
	}
	w := all.Base
	if verbs.MTU(w.MTU) > verbs.IBV_MTU_4096 {
		return invalid("the endpoint's MTU is %v", verbs.MTU(w.MTU))
	}
	*e = Endpoint{LID: w.LID, QPN: w.QPN, PSN: w.PSN, QKey: w.QKey, MTU: verbs.MTU(w.MTU), MaxReads: w.MaxReads, DCKey: all.DCKey}
	if gid := netip.AddrFrom16(w.GID); !gid.IsUnspecified() {
		e.GID = gid.Unmap()
	}
	return nil
}

// decode reads a binary form, whose first byte is its version.
func decode[W wireEndpoint | wireDCEndpoint | wireRemote](name string, version uint8, data []byte) (w W, _ error) {
	if len(data) > 0 && data[0] != version {
		return w, invalid("the %s has format %d, and this release reads %d", name, data[0], version)
	}
	if n, err := binary.Decode(data, binary.BigEndian, &w); err != nil || n != len(data) {
		return w, invalid("the %s takes %d bytes, not %d", name, binary.Size(w), len(data))
	}
	return w, nil
}
