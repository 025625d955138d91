package memdev

import (
	"net/netip"
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

var _ driver.Manager = (*Host)(nil)

// notice is an event of the connection manager on its way to a handler.
type notice struct {
	to *id
	driver.ConnEvent
}

// NewID makes an identifier of the connection manager.
func (h *Host) NewID(handle func(driver.ConnEvent)) (driver.ID, error) {
	return h.createID(handle, false)
}

func (h *Host) createID(handle func(driver.ConnEvent), datagrams bool) (driver.ID, error) {
	if err := h.intercept(CreateID); err != nil {
		return nil, err
	}
	h.net.lock()
	defer h.net.unlock()
	i := h.newID()
	i.handle, i.datagrams = handle, datagrams
	return i, nil
}

func (h *Host) newID() *id {
	n := h.net
	n.lastID++
	i := &id{host: h, number: n.lastID, own: offer{psn: n.random.Uint32() & mask24}}
	n.ids[i.number] = i
	return i
}

// managedContext returns the context that all identifiers of the device share.
func (d *Device) managedContext() *context {
	if d.managed == nil {
		d.managed = d.open()
	}
	return d.managed
}

func (h *Host) managedBy(raw *verbs.Context) (*context, error) {
	i := slices.IndexFunc(h.net.devices, func(d *Device) bool { return d.host == h && d.managed != nil && &d.managed.raw == raw })
	if i < 0 {
		return nil, refuse(OpenDevice, syscall.ENODEV, "the context is not of this host's connection manager")
	}
	return h.net.devices[i].managed, nil
}

// Addresses returns the addresses of one of the host's devices.
func (h *Host) Addresses(device string) []netip.Addr {
	d := h.Device(device)
	if d == nil {
		return nil
	}
	h.net.lock()
	defer h.net.unlock()
	return d.addrs()
}

// Wrap returns the driver for the context of an identifier.
func (h *Host) Wrap(raw *verbs.Context) (driver.Device, error) {
	h.net.lock()
	defer h.net.unlock()
	c, err := h.managedBy(raw)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Sever makes the context of a removed device refuse new objects.
func (h *Host) Sever(raw *verbs.Context) error {
	h.net.lock()
	defer h.net.unlock()
	c, err := h.managedBy(raw)
	if err == nil {
		c.closed = true
	}
	return err
}

// tell queues an event. A host has a goroutine only while it has events.
func (i *id) tell(e driver.ConnEvent) {
	h := i.host
	if h.notices.push(notice{i, e}); !h.dispatching {
		h.dispatching = true
		h.net.dispatchers++
		go h.dispatch()
	}
}

func (h *Host) dispatch() {
	h.net.lock()
	defer h.net.unlock()
	for h.notices.len() > 0 {
		next := h.notices.take()
		if handle := next.to.handle; handle != nil {
			h.net.unlock()
			handle(next.ConnEvent)
			h.net.lock()
		} else if request, ok := next.Request.(*id); ok {
			request.close()
		}
	}
	h.dispatching = false
	h.net.dispatchers--
	h.net.changed.Broadcast()
}

// tellAll gives an event to each identifier that is bound to the device, and returns them.
func (d *Device) tellAll(kind driver.ConnEventKind) []*id {
	ids := slices.DeleteFunc(sortedValues(d.net.ids), func(i *id) bool { return i.dev != d })
	for _, i := range ids {
		i.tell(driver.ConnEvent{Kind: kind})
	}
	return ids
}
