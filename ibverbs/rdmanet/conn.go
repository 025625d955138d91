package rdmanet

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// Conn is a stream of bytes over RDMA. Its methods may be called at the same
// time. It must be closed, even after it has ended: the garbage collector does not.
// The zero Conn is closed.
type Conn struct {
	link          *cm.Conn
	local, remote net.Addr
	ring          []byte // the peer writes it
	inbox         inbox
	releaseBudget func()
	// stopped is closed once the connection has ended, and its last completion is taken.
	stopped chan struct{}
	// lending is held by the ReadFrom that may borrow from sendBuffer.
	lending   sync.Mutex
	closeOnce sync.Once

	mu               sync.Mutex
	readers, writers side
	poller           poller
	stream           rsocket.Stream
	outbox           outbox
	sendBuffer       sendBuffer
	// spill holds up to about spillLimit unread bytes, which come before the ring's.
	spill      bytes.Buffer
	spillLimit int
	// muted holds back all sends. On iWARP the dialling end must send first.
	muted bool
	// What the program has asked for, and what the peer has been told of it.
	open, writeClosed            bool
	sentShutdown, sentDisconnect bool
	linger                       int // in seconds; it does not change after Close
	acknowledgedByTCP            bool
	// failure is why no more can be sent. Once drained is set too, no more will arrive.
	failure error
	drained bool
}

var (
	_ net.Conn      = (*Conn)(nil)
	_ io.ReaderFrom = (*Conn)(nil)
	_ io.WriterTo   = (*Conn)(nil)
)

// LocalAddr returns this end's address, as a [*net.TCPAddr].
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the peer's address, as a [*net.TCPAddr].
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Stats returns the counters of the connection's queue pair, also after Close.
func (c *Conn) Stats() ibverbs.QPStats {
	if c.link == nil {
		return ibverbs.QPStats{}
	}
	return c.link.QP().Stats()
}

// SetDeadline sets both deadlines. See [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadline(t, &c.readers, &c.writers) }

// SetReadDeadline sets when Read and WriteTo time out. See [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(t, &c.readers) }

// SetWriteDeadline sets when Write and ReadFrom time out. See [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(t, &c.writers) }

func (c *Conn) setDeadline(t time.Time, sides ...*side) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open {
		return c.opError("set", net.ErrClosed)
	}
	for _, s := range sides {
		s.setDeadline(t)
	}
	return nil
}

// opError leaves nil and [io.EOF] as they are.
func (c *Conn) opError(op string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}
