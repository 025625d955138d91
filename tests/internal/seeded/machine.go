package seeded

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

const maxInline = 32

// machine runs a program on one device.
type machine struct {
	*rig.Rig
	*program
	timeout time.Duration
	ends    [2]*end
	srq     *ibverbs.SRQ
	// sinks has, by ID, the buffers that the device fills. IDs count from 0.
	sinks [][]byte
	// log has what the program has been told: by each of the four CQs, and last by its calls.
	log [5][]string
}

type end struct {
	qp *ibverbs.QP
	to *ibverbs.AH
	// local has the buffers of requests. The peer writes and reads inbox, whose first slot is for atomics.
	local, inbox, private *ibverbs.MR
	used, targets         int
}

func newMachine(r *rig.Rig, p *program, timeout time.Duration) *machine {
	m := &machine{Rig: r, program: p, timeout: timeout}
	for i := range m.ends {
		config := ibverbs.QPConfig{Type: p.kind, SendDepth: 128, RecvDepth: 128, SendSGEs: 2, RecvSGEs: 2, MaxInline: maxInline}
		if i == 1 && p.shared {
			m.srq = r.SRQ(ibverbs.SRQConfig{Depth: 128, SGEs: 2})
			config.SRQ = m.srq
		}
		m.ends[i] = &end{
			qp: r.QP(config), local: r.Alloc(slots*slotSize, ibverbs.LocalWrite),
			inbox: r.Alloc(slots*slotSize, rig.Everything), private: r.Alloc(slotSize, ibverbs.LocalWrite),
		}
	}
	m.connect()
	return m
}

func (m *machine) connect() {
	config := ibverbs.ConnectConfig{MTU: verbs.IBV_MTU_1024, Timeout: 10 * time.Minute, Retries: 2, RNRDelay: 10 * time.Millisecond}
	if m.impatient {
		config.Timeout, config.RNRRetries = m.timeout, -1
	}
	if m.kind != verbs.IBV_QPT_UD {
		m.Connect(m.ends[0].qp, m.ends[1].qp, config)
		return
	}
	for i, e := range m.ends {
		var err error
		e.to, err = e.qp.CreateAH(m.ends[1-i].qp.Endpoint(), ibverbs.Route{})
		require.NoError(m.T, err)
	}
}

func (m *machine) take(s *step) {
	e, peer := m.ends[s.end], m.ends[1-s.end]
	switch s.action {
	case postSend:
		var sends []ibverbs.Send
		for _, r := range s.requests {
			sends = append(sends, m.newSend(e, peer, r))
		}
		m.note(e.qp.PostSend(sends...))
	case postRecv:
		m.postRecvs(e, s)
	case abort:
		m.note(0, e.qp.Abort())
	case drain:
		m.drain(s.end)
	case reconnect:
		if m.kind == verbs.IBV_QPT_UD {
			return
		}
		for i, e := range m.ends {
			m.drain(i)
			m.note(0, e.qp.Modify(&verbs.QPAttr{QPState: verbs.IBV_QPS_RESET}, verbs.IBV_QP_STATE))
		}
		m.connect()
	}
}

// note keeps the result of a call, with the kind of its error.
func (m *machine) note(n int, err error) {
	for _, kind := range []error{ibverbs.ErrInvalid, ibverbs.ErrRange, ibverbs.ErrQueueFull, ibverbs.ErrClosed, errors.ErrUnsupported} {
		if errors.Is(err, kind) {
			err = kind
		}
	}
	m.log[4] = append(m.log[4], fmt.Sprint(n, err))
}

// drain files what Drain returns as if it had been polled. Receives have odd IDs.
func (m *machine) drain(i int) {
	ctx, done := m.Step()
	defer done()
	completions, err := m.ends[i].qp.Drain(ctx)
	for _, c := range completions {
		m.file(2*i+int(c.ID()%2), c)
	}
	m.note(0, err)
}

func (m *machine) newID(sink []byte, recv bool) uint64 {
	id := uint64(2 * len(m.sinks))
	if m.sinks = append(m.sinks, sink); recv {
		id++
	}
	return id
}

func (e *end) slot() ibverbs.Buffer {
	e.used++
	return e.local.Slice((e.used-1)*slotSize, e.used*slotSize)
}

func scatter(slot ibverbs.Buffer, r request) (ibverbs.Buffer, []ibverbs.Buffer) {
	if r.split == 0 {
		return slot.Slice(0, r.size), nil
	}
	return slot.Slice(0, r.split), []ibverbs.Buffer{slot.Slice(r.split, r.size)}
}

func (m *machine) postRecvs(e *end, s *step) {
	var recvs []ibverbs.Recv
	var doomed []*ibverbs.MR
	for _, r := range s.requests {
		slot := e.slot()
		if r.fault == ClosedRecv {
			region, err := m.PD.Register(slot.Bytes(), ibverbs.LocalWrite)
			require.NoError(m.T, err)
			slot, doomed = region.Buffer(), append(doomed, region)
		}
		recv := ibverbs.Recv{ID: m.newID(slot.Bytes(), true)}
		recv.Buffer, recv.More = scatter(slot, r)
		recvs = append(recvs, recv)
	}
	if s.end == 1 && m.shared {
		m.note(m.srq.PostRecv(recvs...))
	} else {
		m.note(e.qp.PostRecv(recvs...))
	}
	for _, region := range doomed {
		m.note(0, region.Close())
	}
}

func (m *machine) newSend(e, peer *end, r request) ibverbs.Send {
	if r.op == ibverbs.OpInvalidate {
		return ibverbs.Send{ID: m.newID(nil, false), Op: r.op, InvalidateKey: 0x7fff00}
	}
	slot := e.slot()
	s := ibverbs.Send{ID: m.newID(slot.Bytes(), false), Op: r.op, To: e.to}
	switch {
	case !fetches(r.op):
		for i := range r.size {
			slot.Bytes()[i] = byte(s.ID) + byte(i%251)
		}
	case r.op == ibverbs.OpFetchAdd:
		s.Add = s.ID%3 + 1
	case r.op == ibverbs.OpCompareSwap:
		s.Compare, s.Swap = s.ID%3, s.ID%5
	}
	if r.inline {
		s.Inline = slot.Bytes()[:r.size]
	} else {
		s.Buffer, s.More = scatter(slot, r)
	}
	if r.op == ibverbs.OpSendImm || r.op == ibverbs.OpWriteImm {
		s.Imm = 0x01020300 + uint32(s.ID)
	}
	if r.unsignaled {
		s.Flags = ibverbs.Unsignaled
	}
	if r.op != ibverbs.OpSend && r.op != ibverbs.OpSendImm {
		s.Remote = e.remote(peer, r)
	}
	return s
}

// remote gives each write a new slot, since it may overtake an earlier read of the same one.
func (e *end) remote(peer *end, r request) ibverbs.Remote {
	var slot int
	switch {
	case r.op == ibverbs.OpRead:
		slot = slots - 1
		if e.targets > 0 {
			slot = 1 + r.from%e.targets
		}
	case !isAtomic(r.op):
		e.targets++
		slot = e.targets
	}
	remote := peer.inbox.Slice(slot*slotSize, (slot+1)*slotSize).Remote()
	switch r.fault {
	case WrongKey:
		remote.Key ^= 0x400000
	case OutOfRange:
		remote.Addr = peer.inbox.Remote().Addr + uint64(peer.inbox.Len()-r.size/16*8)
	case NoRight:
		remote = peer.private.Remote()
	}
	return remote
}

func (m *machine) file(queue int, c ibverbs.Completion) {
	text := fmt.Sprintf("%d: %v", c.ID(), c.Status())
	if c.QPN() != m.ends[queue/2].qp.QPN() {
		text += ", not of its QP"
	}
	if op, ok := c.Opcode(); ok {
		text += fmt.Sprint(", ", op)
		imm, hasImm := c.Imm()
		sink := m.sinks[c.ID()/2]
		if c.IsRecv() && m.kind == verbs.IBV_QPT_UD { // the header has the device's own addresses
			text += fmt.Sprintf(", header %v, from its peer %v", c.HasGRH(), c.SourceQPN() == m.ends[1-queue/2].qp.QPN())
			sink = sink[ibverbs.GRHSize:]
		}
		if op != verbs.IBV_WC_SEND && op != verbs.IBV_WC_RDMA_WRITE { // whose length is not defined
			text += fmt.Sprint(", length ", c.Len())
		}
		text += fmt.Sprintf(", immediate %v %#x, buffer %08x", hasImm, imm, crc32.ChecksumIEEE(sink))
	}
	m.log[queue] = append(m.log[queue], text)
}

// view is all that a program has seen so far.
type view struct {
	Log     [5][]string
	States  [2]verbs.QPState
	Inboxes [2]uint32
}

// look takes the completions that are ready.
func (m *machine) look() (v view) {
	var buf [16]ibverbs.Completion
	for i, e := range m.ends {
		for j, cq := range []*ibverbs.CQ{e.qp.SendCQ(), e.qp.RecvCQ()} {
			for n := len(buf); n > 0; {
				var err error
				n, err = cq.Poll(buf[:])
				require.NoError(m.T, err)
				for _, c := range buf[:n] {
					m.file(2*i+j, c)
				}
			}
		}
		var err error
		v.States[i], err = e.qp.State()
		require.NoError(m.T, err)
		v.Inboxes[i] = crc32.ChecksumIEEE(e.inbox.Bytes()[:(m.ends[1-i].targets+2)*slotSize])
	}
	for i, lines := range m.log {
		v.Log[i] = slices.Clone(lines)
	}
	return v
}
