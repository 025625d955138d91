package drain

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWrongLoops(t *testing.T) {
	for _, c := range []struct {
		name string
		loop func(*thread)
		// A level trigger forgives two of the mistakes, which is how they survive.
		onEdge, onLevel fault
	}{
		{"the right loop", rightLoop, "", ""},
		{"poll then arm with no re-poll", noRePoll, lost, ""},
		{"one poll per event", onePollPerEvent, lost, ""},
		{"no first arm", noFirstArm, lost, lost},
		{"acknowledging completions", ackCompletions, underAcknowledged, underAcknowledged},
		{"acknowledging on the wrong CQ", ackFirstCQ, overAcknowledged, overAcknowledged},
		{"taking an event for a completion", trustEvent, doubled, doubled},
		{"polling over a full buffer", pollOverBuffer, dropped, dropped},
	} {
		for trigger, want := range map[trigger]fault{edge: c.onEdge, level: c.onLevel} {
			t.Run(c.name+"/"+string(trigger), func(t *testing.T) {
				r := explorer{}.explore(scenario{trigger: trigger, queues: 2, completions: 3, spurious: 1, loop: c.loop})
				require.Equal(t, want, r.fault, r.String())
			})
		}
	}
}

// TestWhyLoopsAreWrong pins the end of the schedule that breaks each loop, in a
// scenario too small for it to break in another way.
func TestWhyLoopsAreWrong(t *testing.T) {
	for _, c := range []struct {
		name                  string
		loop                  func(*thread)
		completions, spurious int
		fault                 fault
		ending                []string
	}{
		{"a completion lands between the poll and the arm", noRePoll, 2, 0, lost, []string{
			"loop finds nothing in CQ 0", "device completes on CQ 0", "loop arms CQ 0", "loop sleeps",
		}},
		{"two completions share an event", onePollPerEvent, 2, 0, lost, []string{
			"device completes on CQ 0", "loop reads an event of CQ 0", "loop acknowledges CQ 0",
			"device completes on CQ 0", "loop arms CQ 0", "loop takes a completion of CQ 0", "loop delivers", "loop sleeps",
		}},
		{"nothing asked for the first event", noFirstArm, 1, 0, lost, []string{
			"loop finds nothing in CQ 0", "loop sleeps", "device completes on CQ 0",
		}},
		{"one event is acknowledged twice", ackCompletions, 2, 0, overAcknowledged, []string{
			"loop delivers", "loop acknowledges CQ 0",
			"device completes on CQ 0", "loop takes a completion of CQ 0", "loop delivers", "loop acknowledges CQ 0",
		}},
		{"an event with no completion is never acknowledged", ackCompletions, 0, 1, underAcknowledged, []string{
			"loop reads an event of CQ 0", "loop arms CQ 0", "loop finds nothing in CQ 0", "loop sleeps", "closer destroys CQ 0",
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := explorer{}.explore(scenario{trigger: edge, queues: 1, completions: c.completions, spurious: c.spurious, loop: c.loop})
			require.Equal(t, c.fault, r.fault, r.String())
			assert.Equal(t, c.ending, r.trace[max(len(r.trace)-len(c.ending), 0):], r.String())
		})
	}
}
