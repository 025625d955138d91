package memdev

import (
	"net/netip"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

var (
	_ driver.PacketManager = (*Host)(nil)
	_ driver.GroupID       = (*id)(nil)
)

// managerQKey is the Q_Key of the connection manager's datagrams.
const managerQKey = 0x01234567

// NewPacketID makes an identifier in the port space of datagrams.
func (h *Host) NewPacketID(handle func(driver.ConnEvent)) (driver.ID, error) {
	return h.createID(handle, true)
}

// answerLookup tells the identifier that asked which QP is at an address. Neither has more to say.
func (i *id) answerLookup(qpn uint32) {
	i.enter(ended)
	i.send(func() {
		if asker := i.peer; asker.phase == dialling {
			asker.enter(ended)
			asker.tell(driver.ConnEvent{Kind: driver.Resolved, Peer: driver.Destination{
				Path: asker.dev.routeTo(asker.far, asker.path, asker.class), QPN: qpn, QKey: managerQKey,
			}})
		}
	})
}

// datagramAttr gives the lowest partition in which the port is a full member.
func (i *id) datagramAttr(attr *verbs.QPAttr) (mask verbs.QPAttrMask, err error) {
	err = i.step(InitQPAttr, func() error {
		*attr = verbs.QPAttr{QPState: attr.QPState, PortNum: onlyPort, QKey: managerQKey, PKeyIndex: uint16(max(i.dev.partitionWith(i.dev), 0))}
		return nil
	}, bound, listening)
	return verbs.IBV_QP_STATE | verbs.IBV_QP_PORT | verbs.IBV_QP_PKEY_INDEX | verbs.IBV_QP_QKEY, err
}

// Join only names the group: the network delivers to every QP that is attached.
func (i *id) Join(group netip.Addr, _ bool) error {
	return i.step(JoinMulticast, func() error {
		if !i.datagrams || i.dev == nil {
			return refuse(JoinMulticast, syscall.EINVAL, "it takes an identifier for datagrams on a device")
		}
		if !i.dev.linkUp() {
			i.tell(driver.ConnEvent{Kind: driver.Failed, Err: syscall.ENETDOWN})
			return nil
		}
		to := verbs.AHAttr{IsGlobal: 1, PortNum: onlyPort, GRH: verbs.GlobalRoute{DGID: gidOf(group), HopLimit: 64}}
		if i.dev.infiniBand() { // IPoIB's mapping, in the default partition
			mgid := group.As16()
			copy(mgid[:], []byte{0xff, 0x12, 0x40, 0x1b, 0xff, 0xff})
			to.DLID, to.GRH.DGID = firstMulticastLID, gidOf(netip.AddrFrom16(mgid))
		}
		i.tell(driver.ConnEvent{Kind: driver.Resolved, Peer: driver.Destination{Path: to, QPN: multicastQPN, QKey: managerQKey}})
		return nil
	}, bound)
}
