package memdev

import (
	"fmt"
	"slices"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// change runs a fault that may open or close paths.
func (d *Device) change(apply func()) {
	d.net.lock()
	defer d.net.unlock()
	apply()
	d.net.reroute()
}

// SetLink takes the port up or down, with its event.
func (d *Device) SetLink(up bool) {
	d.change(func() {
		switch {
		case up == d.linkUp() || d.dead:
		case up:
			d.port.State, d.port.PhysState = verbs.IBV_PORT_ACTIVE, physLinkUp
			d.raise(verbs.IBV_EVENT_PORT_ACTIVE, onlyPort)
		default:
			d.port.State, d.port.PhysState = verbs.IBV_PORT_DOWN, physDisabled
			d.raise(verbs.IBV_EVENT_PORT_ERR, onlyPort)
		}
	})
}

// SetReachable with false loses every packet from and to the device, and tells nobody.
func (d *Device) SetReachable(reachable bool) { d.change(func() { d.unreachable = !reachable }) }

// SetPaused with true leaves the device's send queues untouched, except to flush them.
func (d *Device) SetPaused(paused bool) { d.change(func() { d.paused = paused }) }

// Fail is a fatal error. After IBV_EVENT_DEVICE_FATAL nothing completes, not
// even as flushed. Control verbs give EIO, except those that destroy.
func (d *Device) Fail() { d.change(d.fail) }

func (d *Device) fail() {
	if d.dead {
		return
	}
	d.dead = true
	d.raise(verbs.IBV_EVENT_DEVICE_FATAL, 0)
	for _, q := range d.net.qps {
		if q.dev == d {
			q.held, q.lastWQEDue = nil, false
			q.endWait()
			q.halt()
		}
	}
}

// Remove unplugs the device: it is [Device.Withdraw] and [Device.Fail]. Verbs that destroy work, and give EIO.
func (d *Device) Remove() {
	d.change(func() {
		d.withdraw()
		d.fail()
	})
}

// Withdraw is removal as Soft-RoCE does it. The device leaves its host's list
// and the connection manager reports it, but it goes on working where it is open.
func (d *Device) Withdraw() { d.change(d.withdraw) }

func (d *Device) withdraw() {
	if d.removed {
		return
	}
	d.removed = true
	for _, i := range d.tellAll(driver.DeviceRemoved) {
		i.hangUp()
		i.enter(ended)
	}
	d.host.devices = slices.DeleteFunc(d.host.devices, func(other *Device) bool { return other == d })
}

// FailNext makes the next request of any of the device's send queues end with
// status, and do nothing else. Its QP fails as it would of a real cause.
func (d *Device) FailNext(status verbs.WCStatus) error {
	if status == success || status > verbs.IBV_WC_TM_RNDV_INCOMPLETE {
		return fmt.Errorf("%v is not a failure", status)
	}
	d.net.lock()
	defer d.net.unlock()
	d.failures.push(status)
	return nil
}

// FailQP fails a QP from the device's side, with IBV_EVENT_QP_FATAL.
// With the quirk LeaksSRQReceive that happens in the middle of a message.
func (d *Device) FailQP(qpn uint32) error {
	d.net.lock()
	defer d.net.unlock()
	q := d.net.qps[qpn]
	if q == nil || q.dev != d {
		return fmt.Errorf("%s at %v has no QP %#x", d.Name(), d.Addr(), qpn)
	}
	if q.kind == driver.DCT {
		return fmt.Errorf("QP %#x is a DCT, which has no error state", qpn)
	}
	if q.quirks.LeaksSRQReceive && q.srq != nil && q.receiving() && q.srq.posted.len() > 0 {
		q.takeReceive()
		*q.srq.used--
	}
	q.failWith(verbs.IBV_EVENT_QP_FATAL)
	return nil
}

// SetHolding with true keeps completions, flushes too, out of their CQs while
// requests go on. With false they arrive, in order on each QP.
func (d *Device) SetHolding(hold bool) {
	d.net.lock()
	defer d.net.unlock()
	if d.holding = hold; hold {
		return
	}
	for _, q := range d.holders {
		for i := range q.held {
			q.publish(&q.held[i])
		}
		q.held = nil
		q.raiseLastWQE()
	}
	d.holders = nil
}

// Raise gives an event of the device or of its port to all who have it open.
func (d *Device) Raise(kind verbs.EventType, port uint8) {
	d.net.lock()
	defer d.net.unlock()
	d.raise(kind, port)
}

// MoveAddress tells the connection manager's users that a bond has moved the device's address to another port.
func (d *Device) MoveAddress() {
	d.net.lock()
	defer d.net.unlock()
	d.tellAll(driver.AddressChanged)
}
