package rdmanet

import (
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

const (
	// A message is up to two requests. Data leaves this many places for control
	// messages, and those as many for keepalive.
	spareSends = 6
	// signalEvery bounds a run of requests that ask for no completion.
	signalEvery = 16
	// slotSize is the memory that comes with each place in the queue. It does
	// the job of inline data, which not every device has.
	slotSize = 64
)

// outbox posts messages on a send queue. Requests are numbered from 1, and each
// has its number as its ID.
type outbox struct {
	qp    *ibverbs.QP
	depth int
	slots ibverbs.Buffer
	// iWARP has no write with an immediate value, so there a send follows.
	iwarp bool
	peer  rsocket.Hello

	posted, completed uint64
	// lastData is the latest request that carries written data.
	lastData uint64
	chain    [2]ibverbs.Send
}

func (o *outbox) outstanding() int { return int(o.posted - o.completed) }

func (o *outbox) fitsControl() bool { return o.outstanding() <= o.depth-spareSends }

func (o *outbox) fitsData() bool { return o.outstanding() <= o.depth-2*spareSends }

// slot returns n bytes that stay untouched until a request has completed.
func (o *outbox) slot(request uint64, n int) ibverbs.Buffer {
	start := int(request%uint64(o.depth)) * slotSize
	return o.slots.Slice(start, start+n)
}

// data sends data, and returns the request that reads it. That one is signalled
// itself, so that Close knows what was acknowledged, and because Soft-iWARP goes on
// reading a large unsignalled write after later requests have completed.
func (o *outbox) data(data ibverbs.Buffer, to rsocket.Region) (request uint64, err error) {
	request = o.posted + 1
	if err = o.post(rsocket.Data(data.Len()), data, to, true); err == nil {
		o.lastData = request
	}
	return request, err
}

// smallData sends a copy of up to slotSize bytes.
func (o *outbox) smallData(p []byte, to rsocket.Region) error {
	data := o.slot(o.posted+1, len(p))
	copy(data.Bytes(), p)
	_, err := o.data(data, to)
	return err
}

func (o *outbox) update(u rsocket.Update) error {
	if u.Buffer.Len == 0 {
		return o.control(u.Message)
	}
	entry := o.slot(o.posted+1, rsocket.RegionSize)
	u.Buffer.Put(entry.Bytes(), o.peer.Order)
	return o.post(u.Message, entry, u.Entry, false)
}

func (o *outbox) control(m rsocket.Message) error {
	// An empty write names real memory, in case a device checks.
	return o.post(m, ibverbs.Buffer{}, o.peer.Table, m == rsocket.Disconnect)
}

// post writes data, which may be empty, and announces it with m. If signal is
// set, the first request asks for a completion.
func (o *outbox) post(m rsocket.Message, data ibverbs.Buffer, to rsocket.Region, signal bool) error {
	chain := o.chain[:0]
	write := ibverbs.Send{Op: ibverbs.OpWrite, Buffer: data, Remote: ibverbs.Remote{Addr: to.Addr, Key: to.Key, Len: uint64(to.Len)}}
	if !o.iwarp {
		write.Op, write.Imm = ibverbs.OpWriteImm, uint32(m)
	}
	if !o.iwarp || data.Len() > 0 {
		chain = append(chain, write)
	}
	if o.iwarp {
		word := o.slot(o.posted+uint64(len(chain))+1, rsocket.MessageSize)
		m.Put(word.Bytes(), o.peer.Order)
		chain = append(chain, ibverbs.Send{Buffer: word})
	}
	for i := range chain {
		o.posted++
		chain[i].ID = o.posted
		if (i > 0 || !signal) && o.posted%signalEvery != 0 {
			chain[i].Flags = ibverbs.Unsignaled
		}
	}
	_, err := o.qp.PostSend(chain...)
	return err
}
