package seeded

import (
	"flag"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

var programs = flag.Uint64("programs", 100, "how many seeded programs to compare")

// Difference is a way in which a device may differ from its model. Programs leave out the steps that would show it.
type Difference struct {
	Reason string
	Case   Case
	// Type narrows it to one type of QP, unless it is 0.
	Type verbs.QPType
}

// Compare runs each program on the named device, and on the in-memory device that acts like its provider.
func Compare(t *testing.T, name string, allowed ...Difference) {
	device, err := ibverbs.Open(name)
	require.NoError(t, err)
	r := rig.On(t, device)
	for _, d := range allowed {
		t.Logf("left out: %s, since %s", d.Case, d.Reason)
	}
	// Most of a program's time goes on timers.
	var running sync.WaitGroup
	defer running.Wait()
	const atOnce = 4
	for first := range uint64(atOnce) {
		running.Go(func() {
			for seed := first; seed < *programs && !t.Failed(); seed += atOnce {
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					if difference := compare(r.Beside(t), generate(seed, allowed), device.Provider(), paces); difference != "" {
						t.Error(difference)
					}
				})
			}
		})
	}
}

// pace is how long a run on a device waits.
type pace struct {
	// pause follows each step. patience is for what the model saw, and timeout for an acknowledgement.
	pause, patience, timeout time.Duration
}

// Nothing shows when a device has finished with a packet that it drops, so a
// step can overtake the last one. A true difference is there at every pace.
var paces = []pace{
	{0, time.Second, 16 * time.Millisecond},
	{10 * time.Millisecond, 2 * time.Second, 60 * time.Millisecond},
	{200 * time.Millisecond, 10 * time.Second, 500 * time.Millisecond},
}

// compare returns the first difference, or "".
func compare(r *rig.Rig, p *program, provider string, paces []pace) (difference string) {
	want := model(r.T, p, provider)
	for _, pace := range paces {
		if difference != "" {
			r.T.Logf("more slowly, after %s", difference)
		}
		if difference = follow(newMachine(r, p, pace.timeout), want, pace); difference == "" {
			break
		}
	}
	return difference
}

// model returns what the program sees in memory, once all is quiet after each step.
func model(t *testing.T, p *program, provider string) (views []view) {
	synctest.Test(t, func(t *testing.T) {
		device, err := ibverbstest.NewHosts(t, 1, ibverbstest.Provider(provider))[0].Open()
		require.NoError(t, err)
		m := newMachine(rig.On(t, device), p, time.Millisecond)
		for i := range p.steps {
			m.take(&p.steps[i])
			for range 3 { // a poll may start a timer
				m.look()
				time.Sleep(time.Second)
			}
			views = append(views, m.look())
		}
	})
	return views
}

func follow(m *machine, want []view, pace pace) string {
	defer func() { m.Close(m.ends[0].qp, m.ends[1].qp) }()
	for i := range m.steps {
		m.take(&m.steps[i])
		time.Sleep(pace.pause)
		start := time.Now()
		for got := m.look(); !reflect.DeepEqual(got, want[i]); got = m.look() {
			if time.Since(start) > pace.patience {
				return m.describe(i, want[i], got)
			}
			time.Sleep(100*time.Microsecond + time.Since(start)/4)
		}
	}
	return ""
}

func (p *program) describe(last int, want, got view) string {
	var text strings.Builder
	fmt.Fprintf(&text, "a difference on %v, SRQ %v, impatient %v, after:\n", p.kind, p.shared, p.impatient)
	for i := max(0, last-2); i <= last; i++ {
		fmt.Fprintf(&text, "  step %d, at end %d: %s %v\n", i, p.steps[i].end, p.steps[i].action, p.steps[i].requests)
	}
	for i, name := range []string{"sends of 0", "receives of 0", "sends of 1", "receives of 1", "calls"} {
		a, b := want.Log[i], got.Log[i]
		for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		if len(a)+len(b) > 0 {
			fmt.Fprintf(&text, "%s:\n  in memory %q\n  device    %q\n", name, a, b)
		}
	}
	fmt.Fprintf(&text, "states and inboxes:\n  in memory %v %x\n  device    %v %x", want.States, want.Inboxes, got.States, got.Inboxes)
	return text.String()
}
