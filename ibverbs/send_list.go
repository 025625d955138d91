package ibverbs

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// scatterLists is the part of a chain that sends and receives have in common.
type scatterLists struct {
	sges   []verbs.SGE
	stride int // how many buffers a request can have
}

// grow makes room for n requests.
func (l *scatterLists) grow(r *queue.Requests, n, stride int) {
	l.sges, l.stride = make([]verbs.SGE, n*stride), stride
	r.Entries, r.Uses = make([]queue.Entry, n), make([]queue.Use, n*stride)
}

// gather checks the i'th request's buffers, and describes them for the device and
// in its entry. It leaves out the empty ones, as some devices take a length of 0 for 2 GiB.
func (l *scatterLists) gather(r *queue.Requests, i int, pd *PD, first *Buffer, more []Buffer, need Access) (n int32, length uint64, err error) {
	sges, uses, entry := l.sges[i*l.stride:][:l.stride], r.Uses[i*l.stride:][:l.stride], &r.Entries[i]
	clear(uses)
	for i := -1; i < len(more); i++ {
		b := first
		if i >= 0 {
			b = &more[i]
		}
		switch err := b.check(pd, need); {
		case err != nil:
			return 0, 0, err
		case b.length == 0:
			continue
		case b.length > longestBuffer:
			return 0, 0, invalid("a buffer has %d bytes, and the most is %d", b.length, longestBuffer)
		case int(n) == l.stride:
			return 0, 0, invalid("it has more buffers than the %d that the queue takes", l.stride)
		}
		b.describe(&sges[n])
		if uses[n] = b.use(); b.loan != 0 || uses[n].Key != uses[0].Key {
			entry.Flags |= queue.HasUses
		}
		n, length = n+1, length+uint64(b.length)
	}
	if entry.Key = uses[0].Key; n > 0 {
		return n, length, nil
	}
	// Some providers read the first entry whatever the count.
	sges[0] = verbs.SGE{}
	if empty := pd.empty.Load(); need&LocalWrite != 0 && empty != nil {
		sges[0], n = *empty, 1
	}
	return n, 0, nil
}

func badID(id uint64) error { return invalid("ID %#x is above MaxID", id) }

// requestError says which request of a call an error is about.
type requestError struct {
	index int
	id    uint64
	err   error
}

func (e *requestError) Error() string {
	return fmt.Sprintf("request %d at index %d: %v", e.id, e.index, e.err)
}

func (e *requestError) Unwrap() error { return e.err }

// after corrects the index in the error of a post that had n others of its call before it.
func after(n int, err error) error {
	if e, ok := errors.AsType[*requestError](err); ok {
		e.index += n
	}
	return err
}

// sendList is a chain of sends as the provider reads it. Its WRs are linked in order.
type sendList struct {
	queue.SendList
	scatterLists
	// inline holds copies, since the caller's data may be on a stack that moves.
	inline []byte
}

// resize makes the list n requests long.
func (l *sendList) resize(n, sges int) {
	if old := len(l.WRs); n > cap(l.WRs) {
		l.WRs, l.inline = make([]verbs.SendWR, max(n, 2*cap(l.WRs))), nil
		l.grow(&l.Requests, len(l.WRs), sges)
		for i := range l.WRs {
			if l.WRs[i].SGList = &l.sges[i*sges]; i > 0 {
				l.WRs[i-1].Next = &l.WRs[i]
			}
		}
	} else if old < cap(l.WRs) {
		l.WRs[old-1].Next = &l.WRs[:old+1][old]
	}
	l.WRs = l.WRs[:n]
	l.WRs[n-1].Next = nil
}

// build checks and translates at least one request. The queue's lock is held.
func (l *sendList) build(q *sendQueue, sends []Send) error {
	if len(sends) != len(l.WRs) {
		l.resize(len(sends), q.SGEs())
	}
	l.Flags = 0
	for i := 0; i < len(sends); {
		n, flags := 0, queue.Flags(0)
		if !sends[i].Buffer.isPools() {
			n, flags = q.translateCommon(sends[i:], &l.WRs[i], l.Entries[i:], 0, 0)
		}
		if n == 0 {
			if err := l.translate(q, i, &sends[i]); err != nil {
				return &requestError{i, sends[i].ID, err}
			}
			n, flags = 1, l.Entries[i].Flags
		}
		i, l.Flags = i+n, l.Flags|flags
	}
	return nil
}

// commonOp is what a queue allows of one operation, for the bulk of all traffic:
// valid sends, writes and reads of one buffer or of inline data, that need no address.
type commonOp struct {
	// longest is the most bytes in a buffer, and inline data has fewer than inlineBelow. Both may be 0.
	longest, inlineBelow uint32
	opcode               verbs.WROpcode
	need                 Access
	// anyRemote has every bit if the operation has no Remote.
	anyRemote uint64
}

// commonOps is indexed by an Op that isSimple.
type commonOps [8]commonOp

// isSimple and the next three are small enough to be inlined.
func (s *Send) isSimple() bool {
	return s.ID>>63|uint64(len(s.More))|uint64(s.Op|Op(s.Flags))>>3 == 0
}

func (s *Send) hasOneBuffer(op *commonOp) bool {
	return uint64(s.Buffer.length-1) < uint64(op.longest) && len(s.Inline) == 0 && uint64(s.Buffer.length) <= s.Remote.Len|op.anyRemote
}

func (s *Send) hasInline(op *commonOp) bool {
	return s.Buffer.mr == nil && s.Buffer.length == 0 && len(s.Inline) < int(op.inlineBelow) && uint64(len(s.Inline)) <= s.Remote.Len|op.anyRemote
}

// describe sets the fields that the operation has no use for too, which saves a branch.
func (s *Send) describe(wr *verbs.SendWR) {
	target := (*verbs.SendWRRDMA)(unsafe.Pointer(&wr.WR))
	target.RemoteAddr, target.RKey = s.Remote.Addr, s.Remote.Key
	*(*ffi.BE32)(unsafe.Add(unsafe.Pointer(&wr.SendFlags), 4)) = ffi.ToBE32(s.Imm) // SetImmData, which has a call
}

// commonRun is what the requests of a run have in common: an operation, its flags and a region.
type commonRun struct {
	kind               [2]uint8 // a Send's Op and Flags
	mr                 *MR
	longest, anyRemote uint64
}

// startsRun returns the operation of a request that is common and has a buffer, and otherwise nil.
func (q *sendQueue) startsRun(s *Send) *commonOp {
	if op := &q.common[s.Op&7]; s.isSimple() && s.hasOneBuffer(op) && s.Buffer.serves(q.pd, op.need) {
		return op
	}
	return nil
}

// run returns a value, since a store through a pointer would move the caller's requests to the heap.
func (s *Send) run(op *commonOp) commonRun {
	return commonRun{s.kind(), s.Buffer.mr, uint64(op.longest), op.anyRemote}
}

func (s *Send) kind() [2]uint8 { return *(*[2]uint8)(unsafe.Pointer(&s.Op)) }

// ends is small enough to be inlined.
func (r *commonRun) ends(s *Send) bool {
	return s.ID>>63|uint64(len(s.More)|len(s.Inline)) != 0 || s.kind() != r.kind || s.Buffer.mr != r.mr ||
		uint64(s.Buffer.length-1) >= min(r.longest, s.Remote.Len|r.anyRemote)
}

// countCommon returns how many requests at the start are a run.
func (q *sendQueue) countCommon(sends []Send) int {
	op := q.startsRun(&sends[0])
	if op == nil {
		return 0
	}
	r := sends[0].run(op)
	for i := range sends {
		if r.ends(&sends[i]) {
			return i
		}
	}
	return len(sends)
}

// translateCommon is translate for a run, whose length and entries' flags it
// returns. It gives the requests those flags, and tokens from the first on. Its
// loop makes no call and has no index, so that what it needs stays in registers.
func (q *sendQueue) translateCommon(sends []Send, wr *verbs.SendWR, entries []queue.Entry, token uint64, flags queue.Flags) (int, queue.Flags) {
	s, entry, left := &sends[0], &entries[:len(sends)][0], len(sends)
	op := q.startsRun(s)
	if op == nil {
		return 0, 0
	}
	r := s.run(op)
	flags |= s.Buffer.useFlag() | queue.Flags(s.Flags&Unsignaled)
	forWR, forEntry := [3]uint32{1, uint32(op.opcode), uint32((s.Flags | SendFlags(flags&queue.Unsignaled)).toC())}, [2]uint32{r.mr.lkey, uint32(flags)}
	for {
		sge := wr.SGList
		sge.Addr, sge.Length, sge.LKey = r.mr.addr+uint64(s.Buffer.offset), uint32(s.Buffer.length), forEntry[0]
		wr.WRID, *(*[3]uint32)(unsafe.Pointer(&wr.NumSGE)) = token, forWR
		s.describe(wr)
		entry.ID, *(*[2]uint32)(unsafe.Pointer(&entry.Key)) = s.ID, forEntry
		if left--; left == 0 {
			break
		}
		if s, entry, wr, token = following(s), following(entry), wr.Next, token+1; r.ends(s) {
			break
		}
	}
	return len(sends) - left, flags
}

// These do not compile unless the fields that are read or written as one follow each other.
var (
	_ [1]byte = [unsafe.Offsetof(Send{}.Flags) - unsafe.Offsetof(Send{}.Op)]byte{}
	_ [8]byte = [unsafe.Offsetof(verbs.SendWR{}.SendFlags) - unsafe.Offsetof(verbs.SendWR{}.NumSGE)]byte{}
	_ [4]byte = [unsafe.Offsetof(queue.Entry{}.Flags) - unsafe.Offsetof(queue.Entry{}.Key)]byte{}
)

// following returns the next element of a slice, which has one.
func following[T Send | Recv | queue.Entry](p *T) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p)))
}

// translate checks one request and fills in its place.
func (l *sendList) translate(q *sendQueue, i int, s *Send) error {
	d, t := q.pd.node.device, q.transport
	switch {
	case s.ID > MaxID:
		return badID(s.ID)
	case s.Flags&^knownFlags != 0:
		return invalid("unknown flags %#x", uint8(s.Flags&^knownFlags))
	case fetchesOps.has(s.Op) && q.noReads:
		return errNoReads
	case q.ops.has(s.Op):
	case t.ops.has(s.Op):
		return d.lacking(s.Op)
	default:
		return invalid("%s has no %v", t.name, s.Op)
	}
	wr, entry := &l.WRs[i], &l.Entries[i]
	wr.Opcode, wr.SendFlags, *entry = opcodes[s.Op], s.Flags.toC(), queue.Entry{ID: s.ID, Flags: queue.Flags(s.Flags & Unsignaled)}
	length, err := l.setData(q, i, s)
	if err != nil {
		return err
	}
	longest := q.longest
	if t.check != nil {
		if longest, err = t.check(q, wr); err != nil {
			return err
		}
	}
	if length > longest {
		return invalid("it has %d bytes, and the port takes %d at once", length, longest)
	}
	switch {
	case s.Op == OpRead && d.quirks.OvertakesReads:
		entry.Flags |= queue.Read | queue.MustSignal
	case q.signalsAll, d.quirks.ReadsUnsignaledLate && length >= quirks.ZeroCopyFrom,
		s.Op == OpRead && d.quirks.OutlivesReset: // a region's Close must know whether it has ended
		entry.Flags |= queue.MustSignal
	}
	if t.takesDatagrams() {
		if err := s.To.check(q.pd); err != nil {
			return err
		}
		t.setAddress(wr, s.To.target, s.To.dcKey)
	} else if t.namesSRQ {
		wr.QPType.SetXRC(verbs.SendWRXRC{RemoteSRQN: s.SRQN})
	}
	if err = setTarget(wr, s, length); err == nil && s.Op == OpRead && d.transport == verbs.IBV_TRANSPORT_IWARP {
		return adaptReadToIWARP(d, wr, s, length)
	}
	return err
}

func adaptReadToIWARP(d *Device, wr *verbs.SendWR, s *Send, length uint64) (err error) {
	if most := max(d.attr.OrigAttr.MaxSGERd, 1); wr.NumSGE > most {
		return fmt.Errorf("a read into %d buffers: %w: %s takes %d", wr.NumSGE, errors.ErrUnsupported, d.name, most)
	}
	// Nobody checks the key of an empty read, but irdma has a fatal event for STag 0,
	// which the vendors avoid in their own (irdma_sc_send_rtt, cxgb4's build_rdma_read).
	if length == 0 && s.Remote.Key == 0 {
		wr.WR.SetRDMA(verbs.SendWRRDMA{RKey: 0x1234})
	}
	sges := unsafe.Slice(wr.SGList, wr.NumSGE)
	for _, buffers := range [...][]Buffer{{s.Buffer}, s.More} {
		for _, b := range buffers {
			if b.length == 0 {
				continue
			}
			if sink := b.mr.sink; sink != nil && err == nil {
				sges[0].LKey, err = sink.key()
			}
			sges = sges[1:]
		}
	}
	return err
}

var errNoReads = fmt.Errorf("%w: the peer serves no reads or atomics", errors.ErrUnsupported)

func (l *sendList) setData(q *sendQueue, i int, s *Send) (length uint64, err error) {
	wr, need := &l.WRs[i], q.needs(s.Op)
	if wr.NumSGE, length, err = l.gather(&l.Requests, i, q.pd, &s.Buffer, s.More, need); err != nil || len(s.Inline) == 0 {
		return length, err
	}
	switch most := q.maxInline; {
	case length > 0:
		return 0, invalid("it has both Inline and a buffer")
	case fetchesOps.has(s.Op):
		return 0, invalid("%v cannot be inline", s.Op)
	case len(s.Inline) > most:
		return 0, invalid("Inline has %d bytes, and the QP's MaxInline is %d", len(s.Inline), most)
	}
	if l.inline == nil {
		l.inline = make([]byte, cap(l.WRs)*q.maxInline)
	}
	data := l.inline[i*q.maxInline:]
	*wr.SGList, wr.NumSGE = verbs.NewSGE(data[:copy(data, s.Inline)], 0), 1
	wr.SendFlags |= verbs.IBV_SEND_INLINE
	return uint64(len(s.Inline)), nil
}

func setTarget(wr *verbs.SendWR, s *Send, length uint64) error {
	wr.SetImmData(ffi.ToBE32(s.Imm))
	switch s.Op {
	case OpSend, OpSendImm:
		return nil
	case OpSendInvalidate, OpInvalidate:
		if wr.SetInvalidateRKey(s.InvalidateKey); s.Op == OpInvalidate && length > 0 {
			return invalid("%v carries no data", s.Op)
		}
		return nil
	case OpCompareSwap, OpFetchAdd:
		if length != 8 || wr.NumSGE != 1 || s.Remote.Addr%8 != 0 {
			return invalid("an atomic needs one buffer of 8 bytes, and a remote address that is a multiple of 8")
		}
		target := verbs.SendWRAtomic{RemoteAddr: s.Remote.Addr, RKey: s.Remote.Key, CompareAdd: s.Add}
		if s.Op == OpCompareSwap {
			target.CompareAdd, target.Swap = s.Compare, s.Swap
		}
		wr.WR.SetAtomic(target)
	default:
		wr.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: s.Remote.Addr, RKey: s.Remote.Key})
	}
	if length > s.Remote.Len {
		return fmt.Errorf("%d bytes, of a Remote of %d: %w", length, s.Remote.Len, ErrRange)
	}
	return nil
}

// check reports why a datagram of pd cannot be sent to the handle, which may be nil.
func (ah *AH) check(pd *PD) error {
	switch {
	case ah == nil:
		return invalid("a datagram or a request on a DCI needs an address in To")
	case ah.pd == nil:
		return notMade("AH in To")
	case ah.closed.Load():
		return during("its address handle", ah.refusal())
	case ah.pd != pd:
		return invalid("its address handle belongs to another PD")
	}
	return nil
}

// oneOf returns a slice of one, without the copy that a literal makes.
func oneOf[T Send | Recv | Message](p *T) []T { return unsafe.Slice(p, 1) }
