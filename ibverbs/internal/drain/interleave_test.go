package drain

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func onQueue(cq, calls int) waiterSpec { return waiterSpec{cq: cq, calls: calls} }
func onChannel(calls int) waiterSpec   { return waiterSpec{cq: wholeChannel, calls: calls} }

// forRequest awaits the n'th completion of CQ 0, from 0, and tries again once if it is cancelled.
func forRequest(n int) waiterSpec { return waiterSpec{calls: 2, request: 1 << n} }

var scenarios = []struct {
	name string
	scenario
}{
	{"channel", scenario{
		queues: 2, waiters: []waiterSpec{onChannel(4)}, completions: 3, spurious: 1, cancels: 1,
	}},
	{"two on a CQ", scenario{
		queues: 1, waiters: []waiterSpec{onQueue(0, 1), onQueue(0, 2)}, completions: 3, cancels: 1,
	}},
	{"two on a CQ, spurious", scenario{
		queues: 1, waiters: []waiterSpec{onQueue(0, 1), onQueue(0, 1)}, completions: 2, spurious: 1, cancels: 1,
	}},
	{"one CQ", scenario{
		queues: 1, waiters: []waiterSpec{onQueue(0, 5)}, completions: 3, spurious: 2, cancels: 2, nearBatch: true,
	}},
	{"one on each CQ", scenario{
		queues: 2, waiters: []waiterSpec{onQueue(0, 2), onQueue(1, 1)}, completions: 3, spurious: 1,
	}},
	{"CQ beside channel", scenario{
		queues: 2, waiters: []waiterSpec{onQueue(0, 1), onChannel(2)}, completions: 3,
	}},
	{"two on the channel", scenario{
		queues: 2, waiters: []waiterSpec{onChannel(1), onChannel(1)}, completions: 2, cancels: 1,
	}},
	{"solicited", scenario{
		queues: 2, waiters: []waiterSpec{onChannel(3)}, completions: 3, solicitedOnly: true,
	}},
	{"solicited beside a request", scenario{
		queues: 1, waiters: []waiterSpec{onQueue(0, 2), forRequest(1)}, completions: 3, solicitedOnly: true,
	}},
	{"two requests", scenario{
		queues: 1, waiters: []waiterSpec{forRequest(1), forRequest(0)}, completions: 2, cancels: 1,
	}},
	{"three requests", scenario{
		queues: 1, waiters: []waiterSpec{forRequest(2), forRequest(1), forRequest(0)}, completions: 2,
	}},
	{"two requests beside a CQ", scenario{
		queues: 1, waiters: []waiterSpec{forRequest(2), forRequest(0), onQueue(0, 1)}, completions: 2,
	}},
	{"request beside channel", scenario{
		queues: 1, waiters: []waiterSpec{onChannel(2), forRequest(1)}, completions: 3, cancels: 1,
	}},
	{"requests fail", scenario{
		queues: 1, waiters: []waiterSpec{forRequest(1), forRequest(0)}, completions: 1, fail: true,
	}},
	{"requests close", scenario{
		queues: 1, waiters: []waiterSpec{forRequest(1), forRequest(0)}, completions: 1, closeEarly: true,
	}},
	{"put back", scenario{
		queues: 1, waiters: []waiterSpec{onQueue(0, 1), onChannel(1)}, completions: 2, putBack: true,
	}},
	{"add", scenario{
		queues: 2, waiters: []waiterSpec{onChannel(3)}, completions: 3, addLate: true,
	}},
	{"grow", scenario{
		queues: 1, waiters: []waiterSpec{onChannel(1), forRequest(1)}, completions: 2, grow: true,
	}},
	{"observed", scenario{
		queues: 2, waiters: []waiterSpec{onQueue(0, 2), onQueue(1, 1)}, completions: 3, observed: true,
	}},
	{"hand-over among three", scenario{
		queues: 3, waiters: []waiterSpec{onQueue(0, 1), onQueue(1, 1), onQueue(2, 1)}, completions: 2, cancels: 1,
	}},
	{"fail", scenario{
		queues: 2, waiters: []waiterSpec{onQueue(0, 1), onChannel(1)}, completions: 2, fail: true,
	}},
	{"close", scenario{
		queues: 2, waiters: []waiterSpec{onQueue(0, 1), onChannel(1)}, completions: 2, closeEarly: true,
	}},
}

// smaller returns s with bounds that take a small part of the time.
func (s scenario) smaller() scenario {
	s.completions = max(s.completions-1, 1)
	s.waiters = s.waiters[max(len(s.waiters)-2, 0):]
	if s.spurious, s.cancels = min(s.spurious, 1), min(s.cancels, 1); s.queues > 1 {
		s.cancels = 0
	}
	if len(s.waiters) > 1 {
		s.spurious, s.cancels = 0, 0
	}
	if s.queues > 1 && len(s.waiters) > 1 {
		s.completions = 1
	}
	if s.closeEarly {
		s.queues = 1
	}
	return s
}

func TestEveryInterleaving(t *testing.T) {
	for _, c := range scenarios {
		for _, trigger := range []trigger{edge, level} {
			t.Run(c.name+"/"+string(trigger), func(t *testing.T) {
				t.Parallel()
				s := c.scenario
				if s.trigger = trigger; testing.Short() {
					s = s.smaller()
				}
				r := explorer{}.explore(s)
				require.Empty(t, r.fault, r.String())
				t.Log(r)
			})
		}
	}
}
