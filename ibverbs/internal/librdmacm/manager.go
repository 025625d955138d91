// Package librdmacm is the driver for this machine's connection manager. It
// hides how the kernel's transports and the library's releases differ.
package librdmacm

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"sync"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/libverbs"
)

// Manager is a [driver.Manager]. The zero value is ready to use.
type Manager struct {
	driver.Slot

	// mu also guards each channel's ids and refs. No verb but the opening of a
	// channel runs under it.
	mu      sync.Mutex
	current *channel
}

// NewID makes an identifier on the channel that all of them share.
func (m *Manager) NewID(handle func(driver.ConnEvent)) (driver.ID, error) {
	return m.newID(handle, rdmacm.RDMA_PS_TCP)
}

// NewPacketID is NewID for datagrams.
func (m *Manager) NewPacketID(handle func(driver.ConnEvent)) (driver.ID, error) {
	return m.newID(handle, rdmacm.RDMA_PS_UDP)
}

func (m *Manager) newID(handle func(driver.ConnEvent), space rdmacm.PortSpace) (driver.ID, error) {
	i, err := m.onCurrent(handle, space)
	if errors.Is(err, syscall.EACCES) { // the channel may be from before a change of user
		return m.onCurrent(handle, space)
	}
	return i, err
}

func (m *Manager) onCurrent(handle func(driver.ConnEvent), space rdmacm.PortSpace) (driver.ID, error) {
	c, err := m.acquire()
	if err != nil {
		return nil, err
	}
	i := &id{channel: c, handle: handle}
	if i.raw, err = c.create(i, space); err != nil {
		if errors.Is(err, syscall.EACCES) {
			c.retire()
		}
		c.leave()
		return nil, err
	}
	return i, nil
}

// Addresses asks the kernel about each address of the machine, since only
// RoCE has them among its GIDs.
func (m *Manager) Addresses(device string) (found []netip.Addr) {
	c, err := m.acquire()
	if err != nil {
		return nil
	}
	defer c.leave()
	for address, name := range c.addresses() {
		if name == device {
			found = append(found, address)
		}
	}
	return found
}

// Wrap returns the driver for a context that librdmacm opened.
func (*Manager) Wrap(context *verbs.Context) (driver.Device, error) { return libverbs.Wrap(context) }

// acquire returns the channel with one more reference.
func (m *Manager) acquire() (*channel, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		c, err := m.open()
		if err != nil {
			return nil, err
		}
		m.current = c
	}
	m.current.refs++
	return m.current, nil
}

func (m *Manager) open() (*channel, error) {
	// libibverbs tries only once to load its providers.
	if err := spareDescriptors(); err != nil {
		return nil, err
	}
	var raw *rdmacm.EventChannel
	o := newOpener()
	if err := o.call(func() (err error) {
		raw, err = rdmacm.CreateEventChannel()
		return err
	}); err != nil {
		o.close()
		return nil, explainChannel(err)
	}
	return watch(m, o, raw)
}

// explainChannel finds why the library has no channel, which it reports as a missing device.
func explainChannel(err error) error {
	if missing, ok := errors.AsType[*ffi.UnsupportedError](err); ok && missing.Err != nil {
		return fmt.Errorf("%w: install librdmacm (Debian: librdmacm1), or name its directory in LD_LIBRARY_PATH: %w", ibverbs.ErrNoLibrary, err)
	}
	if devices, _ := ibverbs.Devices(); len(devices) == 0 {
		return fmt.Errorf("%w (%w)", ibverbs.Diagnose(), err)
	}
	switch nodeErr := (libverbs.Host{}).System().CheckNode(path.Base(node)); {
	case errors.Is(nodeErr, fs.ErrNotExist):
		return fmt.Errorf("%w: connections need %s: load the module rdma_ucm, and pass that file to a container: %w", ibverbs.ErrNoDeviceNode, node, err)
	case errors.Is(nodeErr, fs.ErrPermission):
		return fmt.Errorf("%w: check the mode, and a container's device rules: %w (%w)", ibverbs.ErrDeviceForbidden, nodeErr, err)
	case errors.Is(err, syscall.ENODEV):
		return fmt.Errorf("%w: %w", ibverbs.ErrNoDevice, err)
	}
	return err
}

const node = "/dev/infiniband/rdma_cm"

// diagnose adds the descriptor limit to err if that is the likely cause, since
// the libraries report most failures to open a file as a missing device.
// The first error is kept as text, so that nobody takes it for the cause.
func diagnose(err error) error {
	if limit := spareDescriptors(); limit != nil && !errors.Is(err, limit) {
		return fmt.Errorf("%s: %w", err.Error(), limit)
	}
	return err
}

// diagnoseDevice is diagnose for a device that the library could not set up. It
// does as the library does, to see whether a cgroup's limit is the cause.
func diagnoseDevice(err error) error {
	devices, _ := ibverbs.Devices() // then there is nothing to add
	for _, info := range devices {
		device, limit := ibverbs.Open(info.Name)
		if limit == nil {
			_, limit = device.AllocPD()
			_ = device.Close()
		}
		if errors.Is(limit, syscall.EAGAIN) {
			return limit
		}
	}
	return diagnose(err)
}
