package memdev

import (
	"slices"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// context is an open device, and owns what was made from it.
type context struct {
	raw    verbs.Context
	net    *Network
	dev    *Device
	closed bool

	pds      map[*verbs.PD]*domain
	mrs      map[*verbs.MR]*region
	mws      map[*verbs.MW]*window
	ahs      map[*verbs.AH]*addressHandle
	channels map[*verbs.CompChannel]*channel
	cqs      map[*verbs.CQ]*cq
	qps      map[*verbs.QP]*qp
	srqs     map[*verbs.SRQ]*srq

	events   fifo[event]
	reported *event // read, and not acknowledged
	watch    *watch
}

var _ driver.Device = (*context)(nil)

func (d *Device) open() *context {
	c := &context{
		net: d.net, dev: d,
		pds: map[*verbs.PD]*domain{}, mrs: map[*verbs.MR]*region{}, mws: map[*verbs.MW]*window{}, ahs: map[*verbs.AH]*addressHandle{},
		channels: map[*verbs.CompChannel]*channel{}, cqs: map[*verbs.CQ]*cq{}, qps: map[*verbs.QP]*qp{}, srqs: map[*verbs.SRQ]*srq{},
	}
	c.raw = verbs.Context{Device: &verbs.Device{TransportType: c.Transport()}, CmdFD: -1, AsyncFD: -1, NumCompVectors: compVectors}
	d.contexts = append(d.contexts, c)
	return c
}

func (c *context) Context() *verbs.Context { return &c.raw }
func (c *context) HasHandles() bool        { return false }
func (c *context) Name() string            { return c.dev.config.Name }
func (c *context) Quirks() quirks.Quirks   { return c.dev.config.Quirks }

func (c *context) Transport() verbs.TransportType {
	if c.dev.config.IWARP {
		return verbs.IBV_TRANSPORT_IWARP
	}
	return verbs.IBV_TRANSPORT_IB
}

func (c *context) Close() error {
	if err := c.dev.intercept(CloseDevice); err != nil {
		return err
	}
	c.net.lock()
	defer c.net.unlock()
	return c.close()
}

func (c *context) close() error {
	if c.closed {
		return refuse(CloseDevice, syscall.EBADF, "it is closed already")
	}
	if live := c.live(); live != "" {
		return refuse(CloseDevice, syscall.EBUSY, "it still has %s", live)
	}
	c.closed = true
	c.dev.contexts = slices.DeleteFunc(c.dev.contexts, func(other *context) bool { return other == c })
	return nil
}

func (c *context) QueryDevice(attr *verbs.DeviceAttrEx) (err error) {
	*attr, err = create(c, QueryDevice, func() (verbs.DeviceAttrEx, error) { return c.dev.attr, nil })
	return err
}

func (c *context) QueryPort(port uint8, attr *verbs.PortAttr) (err error) {
	*attr, err = create(c, QueryPort, func() (verbs.PortAttr, error) { return c.dev.port, checkPort(QueryPort, port) })
	return err
}

func (c *context) QueryGIDs(port uint8, _ *verbs.PortAttr) ([]verbs.GIDEntry, error) {
	return create(c, QueryGIDs, func() ([]verbs.GIDEntry, error) { return slices.Clone(c.dev.gids), checkPort(QueryGIDs, port) })
}

func checkPort(verb Verb, port uint8) error {
	if port != onlyPort {
		return refuse(verb, syscall.EINVAL, "there is no port %d", port)
	}
	return nil
}
