package cm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (l *Listener) handle(e driver.ConnEvent) {
	switch e.Kind {
	case driver.ConnectRequest:
		l.receive(e)
	case driver.AddressChanged:
		l.follow()
	case driver.DeviceRemoved, driver.Failed:
		l.stop(failure(e))
	}
}

func (l *Listener) receive(e driver.ConnEvent) {
	conn := newConn(l.id.host, true)
	conn.data, conn.reads, conn.trafficClass = e.Data, e.Reads, l.config.TrafficClass
	conn.id.adopt(e.Request, conn.handle)
	r := &Request{listener: l, conn: conn, err: conn.attach()}
	reason := l.objection(conn)
	if reason == "" && !l.admit(r) {
		reason = reasonFull
	}
	if reason != "" {
		_ = conn.reject([]byte(reason))
	}
}

// objection returns why a request must not reach the user, or "".
func (l *Listener) objection(c *Conn) string {
	// The kernel takes a loopback address for a wildcard. No device has one, so a
	// dial to it goes from one of the host's own addresses to the same.
	switch local := c.local.Addr().WithZone(""); {
	case l.ip.IsLoopback() && local != c.remote.Addr().WithZone(""):
		return reasonLoopback
	case !l.ip.IsLoopback() && !l.ip.IsUnspecified() && local != l.ip.WithZone(""):
		return reasonOtherAddress
	}
	if c.lease == nil || c.lease.iWARP {
		return ""
	}
	// The dialler alone sets the path MTU, and no kernel compares it with the
	// port's. Small messages would arrive, and large ones time out.
	path, port := verbs.QPAttr{QPState: verbs.IBV_QPS_RTR}, verbs.PortAttr{}
	err := c.id.do(func(raw driver.ID) error {
		_, err := raw.QPAttr(&path)
		return cmp.Or(err, c.lease.driver.QueryPort(c.port, &port))
	})
	if l.ip.IsLoopback() && (err != nil || !isOwn(&path.AHAttr, c.lease, c.port, &port)) {
		return reasonLoopback // the addresses are only what the dialler says
	}
	if err == nil && path.PathMTU > port.ActiveMTU {
		return fmt.Sprintf("%s%d bytes, and this port takes %d; lower the MTU of the dialler's interface", reasonMTU, 128<<path.PathMTU, 128<<port.ActiveMTU)
	}
	return ""
}

// isOwn reports whether a path leads back to the port that it starts at.
func isOwn(path *verbs.AHAttr, l *lease, number uint8, port *verbs.PortAttr) bool {
	if path.IsGlobal == 0 {
		return path.DLID == port.LID
	}
	gids, _ := l.driver.QueryGIDs(number, port)
	return slices.ContainsFunc(gids, func(e verbs.GIDEntry) bool { return e.GID == path.GRH.DGID })
}

// admit queues a request, unless the listener is full or has ended.
func (l *Listener) admit(r *Request) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil || len(l.backlog) == cap(l.arrivals) {
		return false
	}
	if lease := r.conn.lease; lease != nil && l.held[lease.device] == nil {
		if extra := lease.extend(func() { l.drop(lease.device) }); extra != nil {
			l.held[lease.device] = extra
		}
	}
	l.backlog[r.conn] = true
	l.arrivals <- r
	return true
}

// drop gives up a device that is being removed.
func (l *Listener) drop(d *device) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lease := l.held[d]; lease != nil {
		delete(l.held, d)
		l.background.Go(func() { _ = lease.release() })
	}
}

// claim reserves the right to answer a request. Close waits until settle.
func (l *Listener) claim(conn *Conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.backlog == nil {
		return context.Cause(l.life)
	}
	if !l.backlog[conn] {
		return fmt.Errorf("%w: the request was answered already", ibverbs.ErrInvalid)
	}
	l.backlog[conn] = false
	l.background.Add(1)
	return nil
}

// settle ends a claim, once the connection is closed or is its user's.
func (l *Listener) settle(conn *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.backlog, conn)
	l.background.Done()
}
