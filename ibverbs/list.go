package ibverbs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/diagnose"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/libverbs"
)

// DeviceInfo identifies a device.
type DeviceInfo struct {
	// Name is what [Open] takes, such as "mlx5_0".
	Name string
	// GUID is the node GUID, in host order.
	GUID uint64
}

func thisHost() driver.Host {
	if host := driver.Installed(); host != nil {
		return host
	}
	return libverbs.Host{}
}

// Devices lists the RDMA devices that this process can see, or fails with
// [ErrNoLibrary] or [ErrNoKernelSupport]. [Diagnose] says why one is missing.
func Devices() ([]DeviceInfo, error) { return devicesOf(thisHost()) }

func devicesOf(host driver.Host) (infos []DeviceInfo, err error) {
	found, err := host.Devices()
	for _, info := range found {
		infos = append(infos, DeviceInfo(info))
	}
	return infos, diagnose.Listing(err)
}

func deviceNames(host driver.Host) (names []string, err error) {
	infos, err := devicesOf(host)
	for _, info := range infos {
		names = append(names, info.Name)
	}
	return names, err
}

// Open opens the named device. With an empty name it opens the first that has
// an active port and a routable address in this network namespace, or else the
// nearest to that. An error that matches [ErrNoDevice] gives the remedy.
func Open(name string, options ...Option) (*Device, error) {
	return openOn(thisHost(), name, options...)
}

func openOn(host driver.Host, name string, options ...Option) (*Device, error) {
	names, err := deviceNames(host)
	switch {
	case err != nil:
		return nil, during("open device", err)
	case len(names) == 0 || name != "" && !slices.Contains(names, name):
		return nil, during("open device", diagnose.Absence(host.System(), name, names))
	case name != "":
		names = []string{name}
	}
	d, err := openBest(host, names, options)
	return d, during("open device", err)
}

func openBest(host driver.Host, names []string, options []Option) (best *Device, _ error) {
	if len(names) == 1 && settingsOf(options).source == (Source{}) {
		return openNamed(host, names[0], options)
	}
	var problems []error
	rank := -1
	for _, name := range names {
		d, c, err := openAndChoose(host, name, options)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		if c.Rank() > rank {
			best, d, rank = d, best, c.Rank()
		}
		if d != nil {
			_ = d.Close() // nothing was made from it
		}
		if rank == address.TopRank {
			break
		}
	}
	if best == nil {
		return nil, errors.Join(problems...)
	}
	return best, nil
}

// openAndChoose refuses a device that lacks the address which the options ask for.
func openAndChoose(host driver.Host, name string, options []Option) (*Device, address.Choice, error) {
	d, err := openNamed(host, name, options)
	if err != nil {
		return nil, address.Choice{}, err
	}
	c, err := d.addresses.Survey(0, d.source)
	if err == nil && c.Err() != nil && d.source != (address.Source{}) {
		err = fmt.Errorf("%w: %w", ErrNoDevice, c.Err())
	}
	if err != nil {
		return nil, c, errors.Join(err, d.Close())
	}
	return d, c, nil
}

func openNamed(host driver.Host, name string, options []Option) (*Device, error) {
	opened, err := host.Open(name)
	if err != nil {
		return nil, diagnose.Opening(host.System(), name, err)
	}
	d, err := newDevice(opened, true, options)
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return d, nil
}

// Diagnose tries every device that the kernel has, and returns what is wrong,
// with the remedies. It is nil if there is a device, and each has an active port
// with a usable address. Match its causes with [errors.Is]: [ErrNoDevice] and
// its kinds, [ErrPortDown] and [ErrNoAddress].
func Diagnose() error {
	host := thisHost()
	names, err := deviceNames(host)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return diagnose.Absence(host.System(), "", nil)
	}
	problems := diagnose.Hidden(host.System(), "", names)
	for _, name := range names {
		d, c, err := openAndChoose(host, name, nil)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		if !c.Active() {
			problems = append(problems, fmt.Errorf("%w: %s port %d is %v: check the cable and the network interface, and on InfiniBand the subnet manager",
				ErrPortDown, name, c.Port.Number, c.Port.Attr.State))
		}
		problems = append(problems, c.Err(), d.Close())
	}
	return errors.Join(problems...)
}
