package cm

import (
	"net/netip"
)

// Request is a peer's wish to connect. Answer it once, with Open or Reject.
// Until then it counts against the listener's backlog.
type Request struct {
	listener *Listener
	conn     *Conn
	err      error // why it cannot be opened; such a request is never handed out
}

// LocalAddr returns the address that the peer dialled.
func (r *Request) LocalAddr() netip.AddrPort { return r.conn.local }

// RemoteAddr returns the peer's address.
func (r *Request) RemoteAddr() netip.AddrPort { return r.conn.remote }

// PrivateData returns what the peer gave to [Conn.Establish]. InfiniBand and
// RoCE pad it with zeros.
func (r *Request) PrivateData() []byte { return r.conn.PrivateData() }

// DeviceName returns the device that the request came in on, which is where a
// [Config.PD] for it must be.
func (r *Request) DeviceName() string { return r.conn.lease.safe.Name() }

// Open makes the queues of a connection. The peer hears nothing until
// [Conn.Establish] accepts it or [Conn.Reject] rejects it. If Open fails, the
// request is rejected, with the reason that [Shortage] gives.
func (r *Request) Open(config Config) (*Conn, error) {
	if err := r.listener.claim(r.conn); err != nil {
		return nil, opError("accept", r.conn.remote, err)
	}
	defer r.listener.settle(r.conn)
	if err := r.conn.open(&config); err != nil {
		_ = r.conn.reject(Shortage(err))
		return nil, opError("accept", r.conn.remote, err)
	}
	return r.conn, nil
}

// Reject turns the peer away, with a reason of up to 148 bytes that it finds in
// its [RejectError]. A longer reason leaves the request unanswered.
func (r *Request) Reject(reason []byte) error {
	err := checkData(reason, maxRejectData)
	if err == nil {
		err = r.listener.claim(r.conn)
	}
	if err == nil {
		defer r.listener.settle(r.conn)
		err = r.conn.reject(reason)
	}
	if err != nil {
		return opError("reject", r.conn.remote, err)
	}
	return nil
}
