package rdmanet

import (
	"net"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// handshake is a connection that is ready to be established.
type handshake struct {
	conn  *Conn
	local rsocket.Local
}

// prepare gives link its memory and its receives. Closing link undoes it.
//
// The link has a protection domain of its own, so its keys open nothing of
// another connection's. The buffers are on the Go heap, so they stay valid for
// the Reader of ReadFrom and the Writer of WriteTo, which Close cannot wait for.
func prepare(link *cm.Conn, z sizes, order rsocket.Order) (handshake, error) {
	pd := link.PD()
	ring, err := pd.Register(pages(z.read), ibverbs.RemoteWrite)
	if err != nil {
		return handshake{}, err
	}
	table, err := pd.Alloc(rsocket.TableSize, ibverbs.RemoteWrite)
	if err != nil {
		return handshake{}, err
	}
	inboxStart := z.sendDepth * slotSize
	dataStart := inboxStart + z.recvDepth()*rsocket.MessageSize
	private, err := pd.Register(pages(dataStart+z.write), ibverbs.LocalWrite)
	if err != nil {
		return handshake{}, err
	}
	c := &Conn{
		link:       link,
		ring:       ring.Bytes(),
		outbox:     outbox{qp: link.QP(), depth: z.sendDepth, slots: private.Slice(0, inboxStart), iwarp: isIWARP(link)},
		inbox:      inbox{qp: link.QP(), words: private.Slice(inboxStart, dataStart)},
		sendBuffer: newSendBuffer(private.Slice(dataStart, private.Len())),
		spillLimit: z.spill,
		linger:     -1,
	}
	c.readers.changed.L, c.writers.changed.L, c.poller.background.changed.L = &c.mu, &c.mu, &c.mu
	local := rsocket.Local{Order: order, Credits: uint16(z.credits), Table: table.Bytes(), TableRegion: regionOf(table), Ring: regionOf(ring)}
	return handshake{c, local}, c.inbox.fill()
}

func isIWARP(link *cm.Conn) bool { return link.PD().Device().Transport() == verbs.IBV_TRANSPORT_IWARP }

// pages returns n bytes that touch as few pages as can be, since whole pages are
// locked. The allocator aligns what is a multiple of a page.
func pages(n int) []byte { return make([]byte, n, (n+leastBuffer-1)&^(leastBuffer-1)) }

func regionOf(mr *ibverbs.MR) rsocket.Region {
	remote := mr.Remote()
	return rsocket.Region{Addr: remote.Addr, Key: remote.Key, Len: uint32(remote.Len)}
}

func (h handshake) hello() []byte { return h.local.Hello().Bytes() }

// start begins the stream on an established link.
func (h handshake) start(peer rsocket.Hello, accepted bool, releaseBudget func()) *Conn {
	c := h.conn
	c.local, c.remote = net.TCPAddrFromAddrPort(c.link.LocalAddr()), net.TCPAddrFromAddrPort(c.link.RemoteAddr())
	c.stream, c.outbox.peer = rsocket.NewStream(h.local, peer), peer
	c.open, c.muted = true, accepted && c.outbox.iwarp
	c.releaseBudget, c.stopped = releaseBudget, make(chan struct{})

	c.mu.Lock()
	defer c.mu.Unlock()
	c.poller.timer, c.poller.timerSet = time.AfterFunc(unattended, c.attend), true
	go c.attend()
	c.sendControl()
	return c
}
