package rsocket

// Local describes the memory that this end opens to its peer.
type Local struct {
	Order Order
	// Credits is how many data messages the peer may have on their way.
	Credits uint16
	// Table is [TableSize] zeroed and aligned bytes, which the peer knows as TableRegion.
	Table       []byte
	TableRegion Region
	// Ring takes the data. Its length is even.
	Ring Region
}

// Hello returns what to send when connecting.
func (l Local) Hello() Hello {
	h := Hello{Order: l.Order, Credits: l.Credits, Table: l.TableRegion, Buffer: l.Ring}
	h.Table.Len, h.Buffer.Len = TableEntries, l.Ring.Len/2
	return h
}

// Stream is the state of one end of a connection. It has no lock.
type Stream struct {
	Out Sender
	In  Receiver
	// EOF is set once the peer has stopped writing, and Disconnected once it has
	// stopped reading too.
	EOF, Disconnected bool
}

// NewStream starts a connection with a peer from [ParseHello].
func NewStream(local Local, peer Hello) Stream {
	return Stream{Out: newSender(local.Table, local.Order, peer), In: newReceiver(local, peer)}
}

// Handle applies a message from the peer. After an error the connection must
// end, and the bytes that arrived before it can still be read.
func (s *Stream) Handle(m Message) error {
	value := uint32(m & valueMask)
	switch kind := m & typeMask; {
	case s.Disconnected:
		// librdmacm may grant credits while it waits for its Disconnect to complete.
	case kind == typeData && s.EOF:
		return violation("data came after the end of the stream")
	case kind == typeData:
		return s.In.arrive(uint64(value))
	case kind == typeCredit:
		return s.Out.grant(value)
	case m == Shutdown, m == Disconnect:
		s.EOF, s.Disconnected = true, m == Disconnect
	case m != KeepAlive:
		return violation("message %#08x is unknown", uint32(m))
	}
	return nil
}
