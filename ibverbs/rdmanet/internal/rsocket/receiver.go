package rsocket

const (
	// Credits is the usual [Local.Credits]. They are granted again as messages
	// arrive, so only bytes push back on the peer.
	Credits = 428
	// grantEvery is all the credits that librdmacm has by default, so it cannot
	// grant less often. The others keep the peer going meanwhile.
	grantEvery = 384
)

// Receiver tracks a ring of bytes, which it offers to the peer a half at a time.
type Receiver struct {
	ring Region
	half uint64
	// These count bytes since the start: consumed <= arrived <= offered.
	consumed, arrived, offered uint64
	// ungranted counts the messages since credits were last granted.
	messages, ungranted uint16
	credits, grantEvery uint16

	table Region // the peer's
	entry uint32
}

// Update is a grant of credits, and perhaps of a buffer.
type Update struct {
	Message Message
	// Buffer, unless it is empty, must be written to Entry along with Message.
	Buffer, Entry Region
}

func newReceiver(local Local, peer Hello) Receiver {
	half := uint64(local.Ring.Len / 2)
	// The handshake stands for the peer's first entry.
	r := Receiver{ring: local.Ring, half: half, offered: half, credits: local.Credits, grantEvery: grantEvery, table: peer.Table, entry: 1}
	if r.credits < Credits {
		r.grantEvery = r.credits / 2
	}
	return r
}

func (r *Receiver) arrive(n uint64) error {
	// A write lies within one buffer.
	room := min(r.offered-r.arrived, r.half-r.arrived%r.half)
	switch {
	case r.ungranted == r.credits:
		return violation("data came without a credit")
	case n == 0 || n > room:
		return violation("%d bytes were announced, with room for %d", n, room)
	}
	r.arrived += n
	r.messages++
	r.ungranted++
	return nil
}

// Unread returns the oldest contiguous bytes of the ring that have arrived and
// are not consumed.
func (r *Receiver) Unread() (offset, n int) {
	start := r.consumed % (2 * r.half)
	return int(start), int(min(r.arrived-r.consumed, 2*r.half-start))
}

// HalfFull reports whether enough is unread to keep a buffer from the peer.
func (r *Receiver) HalfFull() bool { return r.arrived-r.consumed >= r.half }

// Consume frees the first n bytes of those from Unread.
func (r *Receiver) Consume(n int) { r.consumed += uint64(n) }

// NextUpdate returns an update that is due, which the caller must send. By then
// it must have replaced the receive of every message.
func (r *Receiver) NextUpdate() (u Update, due bool) {
	if r.offered-r.consumed <= r.half {
		u.Buffer = Region{Addr: r.ring.Addr + r.offered%(2*r.half), Key: r.ring.Key, Len: uint32(r.half)}
		u.Entry = Region{Addr: r.table.Addr + uint64(r.entry)*RegionSize, Key: r.table.Key, Len: RegionSize}
		r.offered += r.half
		r.entry = (r.entry + 1) % r.table.Len
	} else if r.ungranted < r.grantEvery {
		return u, false
	}
	u.Message, r.ungranted = Credit(r.messages+r.credits), 0
	return u, true
}
