// Package seeded runs random programs on a device and on its model in memory,
// and compares them after every step.
package seeded

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

const (
	stepsPerProgram = 30
	longestChain    = 3
	// slots is more than one end can use, so that no two requests share one.
	slots = stepsPerProgram*longestChain + 1
	// mtu is the most that every device here takes, and a slot holds several packets.
	mtu      = 1024
	slotSize = 3 * mtu
)

// program is what two connected QPs do.
type program struct {
	kind verbs.QPType
	// shared puts the second QP on an SRQ.
	shared bool
	// impatient fails a send that finds no receive, or no answer. Otherwise it waits for both,
	// since on Soft-RoCE a short timeout also expires during the wait for a receive.
	impatient bool
	steps     []step
}

type step struct {
	action action
	end    int
	// requests are the sends or the receives of one post.
	requests []request
}

type action string

const (
	postSend  action = "PostSend"
	postRecv  action = "PostRecv"
	abort     action = "Abort"
	drain     action = "Drain"
	reconnect action = "reconnect"
)

type request struct {
	op   ibverbs.Op
	size int
	// split is where a second scatter entry starts, unless it is 0.
	split int
	// from is the slot of the peer that a read takes.
	from               int
	unsignaled, inline bool
	fault              Case
}

// Case is a kind of request.
type Case string

// The cases. All but the last are mistakes that a program makes on purpose.
const (
	ShortRecv     Case = "a receive that is too short"
	ClosedRecv    Case = "a receive whose region is closed"
	WrongKey      Case = "a wrong remote key"
	OutOfRange    Case = "a range that passes the end of the peer's region"
	NoRight       Case = "a region without the right"
	BadInvalidate Case = "invalidating a key that does not exist"
	LongWriteImm  Case = "a write with immediate data of several packets"
)

func (r request) String() string {
	return fmt.Sprintf("{%v of %d, split %d, unsignalled %v, inline %v, fault %q}", r.op, r.size, r.split, r.unsignaled, r.inline, r.fault)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// generate makes a seed's program, less the cases that the differences leave out.
func generate(seed uint64, allowed []Difference) *program {
	random := rand.New(rand.NewPCG(seed, 0))
	p := &program{
		kind:   pick(random, verbs.IBV_QPT_RC, verbs.IBV_QPT_RC, verbs.IBV_QPT_RC, verbs.IBV_QPT_UC, verbs.IBV_QPT_UD),
		shared: random.IntN(3) == 0, impatient: random.IntN(3) == 0,
	}
	// waiting is how many more messages than receives each end has been given.
	var waiting [2]int
	for len(p.steps) < stepsPerProgram {
		s := step{end: random.IntN(2)}
		switch n := random.IntN(100); {
		case n < 42 || len(p.steps) < 3:
			s.action = postRecv
			for range 1 + random.IntN(longestChain) {
				s.requests = append(s.requests, p.newRecv(random))
			}
		case n < 88:
			s.action = postSend
			for range 1 + random.IntN(longestChain) {
				s.requests = append(s.requests, p.newSend(random))
			}
		case n < 90:
			s.action, s.requests = postSend, []request{{op: ibverbs.OpInvalidate, fault: BadInvalidate}}
		default:
			s.action = pick(random, abort, drain, reconnect, reconnect, reconnect)
		}
		// A message that waits would race with the closing of its receive's region.
		races := waiting[s.end] > 0 && s.has(ClosedRecv)
		if !races && !slices.ContainsFunc(allowed, func(d Difference) bool { return (d.Type == 0 || d.Type == p.kind) && s.has(d.Case) }) {
			p.steps = append(p.steps, s)
			s.count(&waiting)
		}
	}
	return p
}

func (s *step) has(c Case) bool {
	return slices.ContainsFunc(s.requests, func(r request) bool {
		return r.fault == c || c == LongWriteImm && r.op == ibverbs.OpWriteImm && r.size > mtu
	})
}

func (s *step) count(waiting *[2]int) {
	if s.action == reconnect {
		*waiting = [2]int{}
	}
	for _, r := range s.requests {
		if s.action == postRecv {
			waiting[s.end]--
		} else if r.op == ibverbs.OpSend || r.op == ibverbs.OpSendImm || r.op == ibverbs.OpWriteImm {
			waiting[1-s.end]++
		}
	}
}

func (p *program) newRecv(random *rand.Rand) request {
	r := request{size: slotSize, split: pick(random, 0, 0, 50, mtu)}
	switch random.IntN(30) {
	case 0, 1:
		r.size, r.split, r.fault = ibverbs.GRHSize+4, 0, ShortRecv
	case 2:
		r.fault = ClosedRecv
	}
	return r
}

var operations = map[verbs.QPType][]ibverbs.Op{
	verbs.IBV_QPT_UD: {ibverbs.OpSend, ibverbs.OpSendImm},
	verbs.IBV_QPT_UC: {ibverbs.OpSend, ibverbs.OpSendImm, ibverbs.OpWrite, ibverbs.OpWriteImm},
	verbs.IBV_QPT_RC: {
		ibverbs.OpSend, ibverbs.OpSend, ibverbs.OpSendImm, ibverbs.OpWrite, ibverbs.OpWrite, ibverbs.OpWriteImm,
		ibverbs.OpRead, ibverbs.OpRead, ibverbs.OpCompareSwap, ibverbs.OpFetchAdd,
	},
}

func isAtomic(op ibverbs.Op) bool { return op == ibverbs.OpCompareSwap || op == ibverbs.OpFetchAdd }
func fetches(op ibverbs.Op) bool  { return op == ibverbs.OpRead || isAtomic(op) }

func (p *program) newSend(random *rand.Rand) request {
	r := request{
		op: pick(random, operations[p.kind]...), size: pick(random, 0, 1, 13, 32, 100, mtu, mtu+1, slotSize),
		from: 1 + random.IntN(8), unsignaled: random.IntN(4) == 0,
	}
	switch {
	case isAtomic(r.op):
		r.size = 8
	case p.kind == verbs.IBV_QPT_UD:
		r.size = min(r.size, mtu)
	}
	if r.inline = !fetches(r.op) && r.size > 0 && r.size <= maxInline && random.IntN(2) == 0; !r.inline && r.size > 8 {
		r.split = pick(random, 0, r.size/2)
	}
	if r.op != ibverbs.OpSend && r.op != ibverbs.OpSendImm && random.IntN(15) == 0 {
		r.fault = pick(random, WrongKey, OutOfRange, NoRight)
	}
	return r
}
