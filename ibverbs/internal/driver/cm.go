package driver

import (
	"net/netip"
	"sync"
	"syscall"

	"github.com/genverbs/verbs"
)

// Manager is a host's connection manager. Package cm uses the host of its
// context, which must then be one, or else librdmacm.
type Manager interface {
	// NewID makes an identifier whose events go to handle.
	NewID(handle func(ConnEvent)) (ID, error)
	// Addresses returns the IP addresses that lead to the device of that name.
	Addresses(device string) []netip.Addr
	// Wrap returns the driver for the context of a [Route]. Nobody closes it.
	Wrap(context *verbs.Context) (Device, error)
	// Sever lets go of the context of a removed device. It may be repeated.
	Sever(context *verbs.Context) error
	// State returns the same slot each time. Embed a [Slot] to have it.
	State() *Slot
}

// PacketManager is a [Manager] that has the port space of datagrams too.
type PacketManager interface {
	// NewPacketID makes a [GroupID]. Its Connect asks for the QP that listens at
	// the remote address, and gives Resolved with Peer, Refused or Unreachable.
	// Accept answers with a QP, and no event follows. QPAttr needs only Bind.
	NewPacketID(handle func(ConnEvent)) (ID, error)
}

// GroupID is an [ID] for datagrams.
type GroupID interface {
	// Join follows Bind, once. It gives Resolved with Peer, and Failed if the
	// membership is refused or lost. Close leaves the group.
	Join(group netip.Addr, sendOnly bool) error
}

// Destination is where datagrams go.
type Destination struct {
	Path      verbs.AHAttr
	QPN, QKey uint32
}

// Slot is where package cm keeps its state for one host. The zero value is empty.
type Slot struct {
	once  sync.Once
	value any
}

// State returns s.
func (s *Slot) State() *Slot { return s }

// Stored returns what is in s, which create makes the first time.
func Stored[T any](s *Slot, create func() *T) *T {
	s.once.Do(func() { s.value = create() })
	value, _ := s.value.(*T)
	return value
}

// ID is an rdma_cm_id in the TCP port space, whose QP is the caller's. Its
// methods mirror librdmacm's, never overlap, and are not called after Close.
// One that the connection's state does not allow fails with EINVAL.
//
// Events come in order, from a goroutine of the driver that holds no lock. A
// handler may call any method of any ID, and may wait for a call of one that is
// in progress. So Close does not wait for a handler, and an event may follow it.
//
// The handshake on InfiniBand and RoCE:
//
//	dialler:  Connect               ConnectResponse, QP to RTS, Establish
//	listener: ConnectRequest, QP to RTS, Accept                 Established
//
// On iWARP the driver moves each QP to RTS, both ends get Established after
// Accept, and Establish is not called.
type ID interface {
	// SetHandler is called for the ID of a ConnectRequest, by that event's handler.
	SetHandler(handle func(ConnEvent))
	SetTrafficClass(class uint8) error
	// Bind takes port 0 as any port, and "::" as every IPv6 and IPv4 address. It
	// fails with EADDRINUSE, or ENODEV or EADDRNOTAVAIL if no device has the address.
	Bind(local netip.AddrPort) error
	// Listen leaves it to the handler to refuse requests above backlog.
	Listen(backlog int) error
	// ResolveAddr gives Resolved or Unreachable. local may be the zero value.
	ResolveAddr(local, remote netip.AddrPort) error
	// ResolveRoute gives Resolved or Unreachable. It, Listen and Bind may fail
	// with EADDRINUSE on a port that the driver chose: a new ID then gets another.
	ResolveRoute() error
	Route() Route
	// QPAttr fills in the attributes for the move to attr.QPState. The path MTU
	// is the dialler's on both ends. A mask of 0 means that there is no move to make.
	QPAttr(attr *verbs.QPAttr) (verbs.QPAttrMask, error)
	// Connect fails on iWARP as TCP's connect does, at once or by a Failed event.
	Connect(params ConnParams) error
	Accept(params ConnParams) error
	// Reject answers a ConnectRequest or a ConnectResponse.
	Reject(data []byte) error
	Establish() error
	// Disconnect gives both ends Disconnected: this one when the peer has answered
	// or the resends have run out. Close stops the resending, except on iWARP.
	// It leaves the QP alone, except on iWARP.
	Disconnect() error
	// Close rejects or disconnects, whichever is due.
	Close() error
}

// SlowID is an [ID] whose dial cannot be taken back, as on iWARP.
type SlowID interface {
	// Pending returns nil, or a channel that is closed once the dial has its
	// answer. Until then, closing the ID or destroying its QP would block.
	Pending() <-chan struct{}
}

// SocketID is an [ID] whose connection may be a TCP socket of the kernel's.
type SocketID interface {
	// Socket returns a reader of the established connection's socket, or nil if
	// there is none. It fails if there is one, and the kernel does not tell of it.
	Socket() (read func() (Traffic, error), err error)
}

// Traffic is the state of a TCP socket.
type Traffic struct {
	// Heard counts the bytes that the peer has sent or acknowledged.
	Heard uint64
	// Unacknowledged counts those that were written and are not acknowledged yet.
	Unacknowledged int
}

// Route is what an [ID] is bound to so far.
type Route struct {
	Local, Remote netip.AddrPort
	// Context is the same for all IDs of a device, and valid while one is open.
	// It is nil on a wildcard address.
	Context *verbs.Context
	Port    uint8
}

// ConnParams is one end's half of a handshake. It offers as many outstanding
// reads, each way, as the device and the peer's request allow.
type ConnParams struct {
	QPN                 uint32
	SRQ                 bool
	Retries, RNRRetries uint8
	Data                []byte
}

// ConnEventKind is what happened to an [ID].
type ConnEventKind uint8

// The kinds of event.
const (
	Resolved        ConnEventKind = iota + 1 // an address, a route, or with Peer a destination
	Unreachable                              // with Errno
	ConnectRequest                           // on a listener, with Request, Data and Reads
	ConnectResponse                          // with Data and Reads
	Established                              // on an iWARP dialler, with Data and Reads
	Refused                                  // nobody listens on the port
	Rejected                                 // with Code and Data
	Disconnected                             // by either end
	DeviceRemoved                            // only for an ID whose Route has the device
	AddressChanged                           // the local address moved to another port
	Failed                                   // with Err
)

// RejectedByPeer is the code of a rejection that the peer's program made.
const RejectedByPeer = 28

// ConnEvent is an event of the connection manager.
type ConnEvent struct {
	Kind ConnEventKind
	// Request is the handler's to close.
	Request ID
	// Data is the peer's private data, and the handler's to keep.
	Data []byte
	// Reads is how many outstanding reads the peer serves.
	Reads uint8
	Peer  Destination
	// Code is InfiniBand's reject reason.
	Code  int
	Errno syscall.Errno
	Err   error
}
