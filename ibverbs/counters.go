package ibverbs

import (
	"fmt"

	"github.com/genverbs/verbs/ibverbs/internal/sysfs"
)

// Location is where a device sits in its machine. A software device has none.
type Location struct {
	// PCIAddress is such as "0000:3b:00.0", or "" if it is unknown.
	PCIAddress string
	// NUMANode is -1 if it is unknown.
	NUMANode int
	// CPUs are those nearest to the device, or nil if they are unknown.
	CPUs []int
}

// Location reads the device's place from sysfs.
func (d *Device) Location() (Location, error) {
	return use(d, func() (Location, error) {
		sys := d.driver.System().Sysfs()
		return Location{PCIAddress: sysfs.PCIAddress(sys, d.name), NUMANode: sysfs.NUMANode(sys, d.name), CPUs: sysfs.LocalCPUs(sys, d.name)}, nil
	})
}

// Counters has the kernel's counts for all users of a port, by their names in
// sysfs. One that is absent is unknown, not zero.
type Counters struct {
	// Standard has InfiniBand's, such as "port_rcv_errors". "port_xmit_data"
	// and "port_rcv_data" count units of 4 bytes.
	Standard map[string]uint64
	// Hardware has the driver's own for the port, as `rdma statistic` shows them.
	Hardware map[string]uint64
	// Device has the driver's own for the whole device.
	Device map[string]uint64
}

// Counters reads a port's counters from sysfs. Number 0 is as in [Device.Port].
func (d *Device) Counters(port uint8) (Counters, error) {
	return use(d, func() (Counters, error) {
		if port == 0 {
			best, err := d.addresses.Survey(0, d.source)
			if err != nil {
				return Counters{}, err
			}
			port = best.Port.Number
		}
		if err := d.addresses.CheckPort(port); err != nil {
			return Counters{}, err
		}
		sys := d.driver.System().Sysfs()
		return Counters{
			Standard: sysfs.Counters(sys, d.name, fmt.Sprintf("ports/%d/counters", port)),
			Hardware: sysfs.Counters(sys, d.name, fmt.Sprintf("ports/%d/hw_counters", port)),
			Device:   sysfs.Counters(sys, d.name, "hw_counters"),
		}, nil
	})
}
