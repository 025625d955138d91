package drain

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// modelSource is the channel's descriptor.
type modelSource struct{ *world }

// sourceMistake is a way in which a source breaks its contract.
type sourceMistake string

const (
	ignoresInterrupts sourceMistake = "it cannot be interrupted"
	forgetsInterrupts sourceMistake = "it forgets an interrupt that comes before the wait"
	reportsEdges      sourceMistake = "it reports only events that come during the wait"
)

func (s modelSource) Wait(context.Context) (bool, error) {
	t := s.running
	switch s.source {
	case reportsEdges:
		t.missed = len(s.events)
	case forgetsInterrupts:
		t.pause(opDevice)
		s.interrupted = false
	}
	s.note("sleeps as the reader", wholeChannel)
	t.pause(opSource)
	t.missed = 0
	if s.unwinding || t.obeysContext {
		return false, nil
	}
	pending := !s.interrupted
	s.interrupted = false
	return pending, nil
}

func (s modelSource) Interrupt() { s.interrupted = s.source != ignoresInterrupts }

func (s modelSource) Pending() bool { return len(s.events) > 0 && !s.unwinding }

func (s modelSource) Read() (*Queue[int], error) {
	if !s.Pending() {
		return nil, nil
	}
	return s.readEvent().queue, nil
}

func TestWrongSources(t *testing.T) {
	for mistake, want := range map[sourceMistake]fault{"": "", ignoresInterrupts: stuck, forgetsInterrupts: stuck, reportsEdges: lost} {
		t.Run(string(mistake), func(t *testing.T) {
			r := explorer{}.explore(scenario{
				trigger: edge, queues: 1, waiters: []waiterSpec{onQueue(0, 1)}, completions: 1,
				closeEarly: want != lost, source: mistake,
			})
			require.Equal(t, want, r.fault, r.String())
		})
	}
}
