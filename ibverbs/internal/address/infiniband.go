package address

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/sysfs"
)

// flidOf returns the floating LID of a GID, or 0. That is the LID by which the
// other subnets reach the port, through their routers. The subnet manager puts
// it in a site-local prefix: fec0:0:FLID:subnet.
func flidOf(gid netip.Addr) uint16 {
	raw := gid.As16()
	if binary.BigEndian.Uint32(raw[:]) != 0xfec0_0000 {
		return 0
	}
	return binary.BigEndian.Uint16(raw[4:])
}

func sameSubnet(a, b netip.Addr) bool {
	prefix := func(gid netip.Addr) [8]byte {
		raw := gid.As16()
		if flidOf(gid) != 0 {
			raw[4], raw[5] = 0, 0
		}
		return [8]byte(raw[:])
	}
	return prefix(a) == prefix(b)
}

// fullMember is the bit of a P_Key without which two ports cannot reach each other.
const fullMember = 0x8000

// partition returns the index of the P_Key of an IPoIB interface, or with no
// name of the first full member's. That is 0 on a fabric without partitions.
func (t *Table) partition(port *Port, v *view, link string) (uint16, error) {
	if index, known := v.partitions[link]; known {
		return index, nil
	}
	want, found := sysfs.InterfacePKey(t.device.System().Sysfs(), link), -1
	for i := range int(port.Attr.PKeyTblLen) {
		key, err := t.device.QueryPKey(port.Number, uint16(i))
		if err != nil {
			return 0, fmt.Errorf("P_Keys of %s port %d: %w; set QPConfig.GIDIndex to choose by hand", t.device.Name(), port.Number, err)
		}
		if key&^fullMember == 0 || want != 0 && key|fullMember != want|fullMember {
			continue
		}
		if found < 0 || key&fullMember != 0 {
			found = i
		}
		if key&fullMember != 0 {
			break
		}
	}
	if found < 0 && want != 0 {
		return 0, fmt.Errorf("%w: %s port %d is not in partition %#x, that of %s: add it in the subnet manager",
			errs.ErrNoAddress, t.device.Name(), port.Number, want, link)
	}
	v.partitions[link] = uint16(max(found, 0))
	return v.partitions[link], nil
}
