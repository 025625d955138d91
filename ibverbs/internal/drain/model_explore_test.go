package drain

import (
	"fmt"
	"strings"
)

// explorer searches a scenario depth first. A coroutine cannot be copied, so
// it goes back to a state by running the way there again.
type explorer struct {
	// key says which states are the same. The default is world.key.
	key func(*world, key) key
	// unpruned follows every schedule to its end.
	unpruned bool
	// audited checks that a state has the same successors however it is reached.
	audited bool

	world *world
	path  []step
	// schedules holds, for each state, how many run from it to an end, or zero
	// while it is on the path.
	schedules  map[string]float64
	successors map[string]string
	scratch    key
	result     result
}

type step struct {
	move
	site site // where the thread paused next, which is slow to find out again
}

type result struct {
	states, steps int
	schedules     float64
	// fault is the first that was found, and trace the way to it.
	fault fault
	trace []string
}

func (r result) String() string {
	if r.fault != "" {
		return fmt.Sprintf("%s:\n\t%s", r.fault, strings.Join(r.trace, "\n\t"))
	}
	return fmt.Sprintf("%d states, %d steps, %.3g schedules", r.states, r.steps, r.schedules)
}

func (e explorer) explore(s scenario) result {
	if e.key == nil {
		e.key = (*world).key
	}
	e.world, e.schedules, e.successors = newWorld(s), map[string]float64{}, map[string]string{}
	defer e.world.stop()
	e.replay()
	e.result.schedules = e.visit()
	e.result.states = len(e.schedules)
	return e.result
}

// visit returns the number of schedules from the world's present state.
func (e *explorer) visit() float64 {
	w := e.world
	e.scratch = e.key(w, e.scratch[:0])
	count, seen := e.schedules[string(e.scratch)]
	if w.check(); w.fault == "" && e.audited {
		e.audit(string(e.scratch))
	}
	if seen && count == 0 {
		w.report(spins)
	}
	if w.fault != "" {
		e.fail()
		return 0
	}
	if seen && !e.unpruned {
		return count
	}
	state := string(e.scratch)
	e.schedules[state], count = 0, 0
	for i, m := range w.moves() {
		if i > 0 {
			e.replay()
		}
		e.result.steps++
		e.path = append(e.path, e.advance(m))
		count += e.visit()
		e.path = e.path[:len(e.path)-1]
		if e.result.fault != "" {
			return 0
		}
	}
	count = max(count, 1)
	e.schedules[state] = count
	return count
}

func (e *explorer) advance(m move) step {
	w := e.world
	w.locating = true
	w.apply(m)
	w.locating = false
	if w.running == nil {
		return step{move: m}
	}
	return step{m, w.running.site}
}

func (e *explorer) replay() {
	w := e.world
	w.reset()
	for _, s := range e.path {
		if w.apply(s.move); w.running != nil {
			w.running.site = s.site
		}
	}
}

func (e *explorer) audit(state string) {
	w := e.world
	var next key
	for _, m := range w.moves() {
		e.advance(m)
		next = append(e.key(w, append(next, byte(m.kind), m.on)), w.fault...)
		e.replay()
	}
	if before, seen := e.successors[state]; seen && before != string(next) {
		w.report(unsound)
	}
	e.successors[state] = string(next)
}

func (e *explorer) fail() {
	w := e.world
	e.result.fault = w.fault
	w.tracing = true
	e.replay()
	w.tracing = false
	e.result.trace = w.trace
}
