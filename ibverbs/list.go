package ibverbs

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/genverbs/verbs"
)

// DeviceInfo identifies a device.
type DeviceInfo struct {
	// Name is what [Open] takes, such as "mlx5_0".
	Name string
	// GUID is the node GUID, in host order.
	GUID uint64
}

// Devices lists the host's RDMA devices. A kernel without RDMA support gives [ErrNoDevice].
func Devices() (infos []DeviceInfo, err error) {
	err = eachDevice(func(device *verbs.Device, name string) error {
		guid, err := verbs.GetDeviceGUID(device)
		infos = append(infos, DeviceInfo{Name: name, GUID: guid.Host()})
		return err
	})
	if err != nil {
		return nil, err
	}
	return infos, nil
}

// Open opens the named device, or the first one if name is empty.
func Open(name string, options ...Option) (*Device, error) {
	var context *verbs.Context
	var others []string
	err := eachDevice(func(device *verbs.Device, found string) (err error) {
		if context == nil && (name == "" || name == found) {
			context, err = verbs.OpenDevice(device)
		}
		others = append(others, found)
		return err
	})
	switch {
	case err == nil && context != nil:
		var d *Device
		if d, err = newDevice(context, true, options); err == nil {
			return d, nil
		}
	case err == nil && len(others) == 0:
		err = fmt.Errorf("%w: load the adapter's driver, or add Soft-RoCE with `rdma link add`", ErrNoDevice)
	case err == nil:
		err = fmt.Errorf("%w is named %q: the host has %s", ErrNoDevice, name, strings.Join(others, ", "))
	}
	if context != nil {
		err = errors.Join(err, verbs.CloseDevice(context))
	}
	return nil, fmt.Errorf("open device: %w", err)
}

func eachDevice(visit func(device *verbs.Device, name string) error) (err error) {
	list, err := verbs.GetDeviceList()
	if errors.Is(err, syscall.ENOSYS) {
		return fmt.Errorf("%w: the kernel has no RDMA support (is ib_uverbs loaded?): %w", ErrNoDevice, err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, verbs.FreeDeviceList(list)) }()
	for _, device := range list {
		name, err := verbs.GetDeviceName(device)
		if err != nil {
			return err
		}
		if err := visit(device, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
