package queue

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
)

// Supplier gives a CQ more room. It is called with the CQ's lock held.
type Supplier interface {
	// Add creates another CQ like the first, on the same channel.
	Add(size int) (driver.CQ, error)
	Resize(cq driver.CQ, size int) error
}

// room is a CQ's parts. A CQ that may grow has room in each part for all that
// the part's queues can have outstanding, so the data path counts nothing.
type room struct {
	parts []*part
	turn  int // the part that was polled last
	// supplier is nil if the size is the user's concern.
	supplier  Supplier
	datagrams bool
}

// part is one CQ of the device's.
type part struct {
	driver.CQ
	extended   *pollex.Reader // nil unless Ex is set
	size, need int
	// srqs counts the QPs of each SRQ, whose receives are in need once.
	srqs map[*Shared]int
	// events were read and not acknowledged.
	events    uint32
	destroyed bool
}

// Reservation is a work queue's room in a CQ.
type Reservation struct {
	cq   *CQ
	part *part
	// size is at least what was asked for, and is the whole SRQ's if shared is set.
	asked, size int
	shared      *Shared
}

// Init puts a device's CQ into service. wake is called with no lock held, for a change that no event will announce.
func (cq *CQ) Init(first driver.CQ, rules CQRules, wake func()) {
	cq.rules, cq.wake, cq.serial = rules, wake, serials.Add(1)
	cq.linked, cq.pairs = map[*Pair]struct{}{}, map[uint32]*Pair{}
	cq.add(&cq.first, first)
}

// Reserve finds room for n requests, or for an SRQ's. added means that the CQ has a new part, which is not armed.
func (cq *CQ) Reserve(n int, shared *Shared) (r *Reservation, added bool, err error) {
	cq.Lock()
	defer cq.Unlock()
	if cq.abandoned != nil {
		return nil, false, cq.abandoned
	}
	if shared != nil {
		n = shared.recv.Limit()
	}
	r = &Reservation{cq: cq, part: cq.partFor(n, shared), asked: n, size: n, shared: shared}
	if r.part == nil {
		if r.part, err = cq.addPart(n); err != nil {
			return nil, false, err
		}
		added = true
	}
	if shared == nil || r.part.srqs[shared] == 0 {
		r.part.need += n
	}
	if shared != nil {
		r.part.srqs[shared]++
	}
	return r, added, nil
}

// Device returns the device's CQ that has the room.
func (r *Reservation) Device() driver.CQ { return r.part.CQ }

// Cancel gives back the room of a queue that could not be made.
func (r *Reservation) Cancel() {
	r.cq.Lock()
	defer r.cq.Unlock()
	r.release()
}

// The rest is called with the CQ's lock held.

func (r *Reservation) release() {
	if r.size == 0 {
		return
	}
	if r.shared != nil {
		if r.part.srqs[r.shared]--; r.part.srqs[r.shared] > 0 {
			r.size = 0
			return
		}
		delete(r.part.srqs, r.shared)
	}
	r.part.need, r.size = r.part.need-r.size, 0
}

// extend raises the room to n or as near as it can, and returns it.
func (r *Reservation) extend(n int) int {
	p := r.part
	if p.need -= r.size; !r.cq.fits(p, n) {
		n = max(p.size-p.need, min(r.asked, n))
	}
	p.need, r.size = p.need+n, n
	return n
}

// Grow has the CQ find room for its queues from now on.
func (cq *CQ) Grow(supplier Supplier) { cq.supplier = supplier }

// Size returns how many completions the CQ holds.
func (cq *CQ) Size() (size int) {
	for _, p := range cq.parts {
		size += p.size
	}
	return size
}

// Devices returns the device's CQs.
func (cq *CQ) Devices() []driver.CQ {
	all := make([]driver.CQ, len(cq.parts))
	for i, p := range cq.parts {
		all[i] = p.CQ
	}
	return all
}

// Destroy calls destroy for each of the device's CQs that it has not succeeded for.
func (cq *CQ) Destroy(destroy func(driver.CQ) error) (err error) {
	for _, p := range cq.parts {
		if !p.destroyed {
			failure := destroy(p.CQ)
			p.destroyed, err = failure == nil, errors.Join(err, failure)
		}
	}
	return err
}

// ExpectDatagrams has an extended CQ read where a message came from.
func (cq *CQ) ExpectDatagrams() {
	cq.datagrams = true
	for _, p := range cq.parts {
		if p.extended != nil {
			p.extended.Optional |= p.Fields & (pollex.Source | pollex.LIDs)
		}
	}
}

// Arm asks every part for an event. direct allows the CQ's stack for that.
func (cq *CQ) Arm(solicitedOnly, direct bool) (err error) {
	if cq.abandoned != nil || cq.failure != nil {
		return nil // its waiters are woken for the failure
	}
	var stack *ffi.Stack
	if direct {
		stack = cq.Direct
	}
	for _, p := range cq.parts {
		if p.Completions != nil {
			err = p.Completions.Arm(solicitedOnly)
		} else {
			err = verbs.ReqNotifyCQDirect(stack, p.Raw, solicitedOnly)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CountEvent notes an event that was read for a part.
func (cq *CQ) CountEvent(raw *verbs.CQ) {
	for _, p := range cq.parts {
		if p.Raw == raw {
			p.events++
		}
	}
}

// Acknowledge calls ack for each part that has had events since the last call.
func (cq *CQ) Acknowledge(ack func(raw *verbs.CQ, events uint32)) {
	for _, p := range cq.parts {
		if p.events > 0 {
			ack(p.Raw, p.events)
			p.events = 0
		}
	}
}

func (cq *CQ) partFor(n int, shared *Shared) *part {
	for _, p := range cq.parts {
		if p.srqs[shared] > 0 {
			return p
		}
	}
	for _, p := range cq.parts {
		if cq.fits(p, n) {
			return p
		}
	}
	if cq.exposed { // its raw handle would not show another part
		return &cq.first
	}
	return nil
}

// fits reports whether a part has room for n more, and resizes it if it can.
func (cq *CQ) fits(p *part, n int) bool {
	if cq.supplier == nil || p.need+n <= p.size {
		return true
	}
	size, ok := cq.sizeFor(p.need+n, p.size)
	if ok && cq.rules.Resizes && !cq.gone && cq.supplier.Resize(p.CQ, size) == nil {
		p.size = cq.rules.Usable(int(p.Raw.CQE))
	}
	return p.need+n <= p.size
}

// sizeFor returns what to ask of the device to hold n, which is at least twice what there was.
func (cq *CQ) sizeFor(n, before int) (size int, ok bool) {
	if size = max(n, 2*before); cq.rules.Half {
		size *= 2
	}
	if most := cq.rules.MaxSize; most > 0 {
		size = min(size, most)
	}
	return size, cq.rules.Usable(size) >= n
}

// Usable returns how many completions a device's CQ of some size holds.
func (r CQRules) Usable(size int) int {
	if r.Half {
		return size / 2
	}
	return size
}

func (cq *CQ) addPart(n int) (*part, error) {
	size, ok := cq.sizeFor(n, cq.parts[len(cq.parts)-1].size)
	if !ok {
		return nil, errs.Invalid("a queue of %d requests needs more than the %d completions that a CQ holds; "+
			"lower its depth, or set CQConfig.Size", n, cq.rules.Usable(size))
	}
	hw, err := cq.supplier.Add(size)
	if err != nil {
		return nil, fmt.Errorf("add room for %d completions to the CQ: %w", n, err)
	}
	return cq.add(new(part), hw), nil
}

func (cq *CQ) add(p *part, hw driver.CQ) *part {
	*p = part{CQ: hw, size: cq.rules.Usable(int(hw.Raw.CQE)), srqs: map[*Shared]int{}}
	if hw.Ex != nil {
		p.extended = pollex.New(hw.Ex)
		if p.extended.Optional = hw.Fields & pollex.Timestamp; hw.Unlocked != nil {
			p.extended.Use(*hw.Unlocked)
		}
	}
	if cq.parts, cq.plain = append(cq.parts, p), false; cq.datagrams {
		cq.ExpectDatagrams()
	}
	return p
}

func (p *part) poll(stack *ffi.Stack, buf []verbs.WC) (int, error) {
	switch {
	case p.Completions != nil:
		return p.Completions.Poll(buf)
	case p.extended != nil:
		return p.extended.Poll(stack, buf)
	}
	return verbs.PollCQDirect(stack, p.Raw, buf)
}
