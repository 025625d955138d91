// Package conformance holds every device to the contract of package ibverbs.
//
// A check asks what a device can do, never which device it is. One that needs
// what the device lacks is recorded as unsupported, with the reason.
// docs/devices.md says where the suite runs.
package conformance

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// Target is a device under test.
type Target struct {
	// Open opens it anew for one check.
	Open func(*testing.T) *rig.Rig
	// SetLink takes the link of the device that was opened last down or up.
	// Without it, only the checks that disturb nobody else are run.
	SetLink func(t *testing.T, up bool)
	// Column heads the device's column in the table of docs/devices.md, if it has one.
	Column string
	// InfiniBand and DC are what the device must have, lest a run that is meant for them passes without.
	InfiniBand, DC bool
}

// Outcome is how a check ended.
type Outcome string

// The outcomes.
const (
	Passed      Outcome = "passed"
	Failed      Outcome = "failed"
	Unsupported Outcome = "unsupported"
)

// Result is the outcome of a check.
type Result struct {
	Outcome Outcome
	// Lacks has what the device lacks. A check with several cases has passed if
	// any could be run, and then this says why the others could not.
	Lacks []string
}

// Suite has the harmless checks as its methods.
type Suite struct {
	t      *testing.T
	target Target
	// cases and leftOut count the check's subtests.
	cases, leftOut int
	lacks          []string
}

// Disruptive has the checks that need [Target.SetLink] as its methods.
type Disruptive Suite

// Check is one method of [Suite] or [Disruptive].
type Check struct {
	Name string
	run  func(*Suite)
}

// Checks returns the checks that a target allows.
func (target Target) Checks() []Check {
	checks := methods(func(s *Suite) *Suite { return s })
	for _, check := range SidedChecks() {
		checks = append(checks, check.onOneDevice())
	}
	if target.SetLink != nil {
		checks = append(checks, methods(func(s *Suite) *Disruptive { return (*Disruptive)(s) })...)
	}
	return checks
}

func methods[R any](receiver func(*Suite) *R) (checks []Check) {
	for method := range reflect.TypeFor[*R]().Methods() {
		if name, ok := strings.CutPrefix(method.Name, "Test"); ok {
			call := method.Func.Interface().(func(*R))
			checks = append(checks, Check{name, func(s *Suite) { call(receiver(s)) }})
		}
	}
	return checks
}

// Run runs the check as a subtest.
func (c Check) Run(t *testing.T, target Target) Result {
	s := &Suite{target: target}
	passed := t.Run(c.Name, func(t *testing.T) {
		s.t = t
		if s.attempt(t, func() { c.run(s) }); strings.HasPrefix(c.Name, "Founding") {
			assert.Empty(t, s.lacks, "a founding problem must be solved on every device")
		}
	})
	switch {
	case !passed:
		return Result{Failed, s.lacks}
	case s.leftOut > 0 && s.leftOut >= s.cases:
		return Result{Unsupported, s.lacks}
	}
	return Result{Passed, s.lacks}
}

// Run runs every check that the target allows.
func Run(t *testing.T, target Target) {
	t.Run("Open", func(t *testing.T) {
		r := target.Open(t)
		if r.Device.Raw() != nil {
			t.Log("libibverbs", Release())
		}
		port, err := r.Device.Port(0)
		require.NoError(t, err)
		assert.Equal(t, target.InfiniBand, port.Attr.LinkLayer == verbs.IBV_LINK_LAYER_INFINIBAND, "the port is InfiniBand")
		assert.Equal(t, target.DC, r.Has(ibverbs.FeatureDC), "the device has DC")
	})
	counts := map[Outcome]int{}
	for _, check := range target.Checks() {
		counts[check.Run(t, target).Outcome]++
	}
	if target.Column != "" {
		t.Run("Documented", func(t *testing.T) { checkTable(t, target) })
	}
	t.Logf("%d passed, %d failed, %d unsupported", counts[Passed], counts[Failed], counts[Unsupported])
}

func (s *Suite) attempt(t *testing.T, test func()) {
	if lack := rig.Unsupported(test); lack != nil {
		t.Logf("unsupported: %v", lack)
		if s.leftOut++; !slices.Contains(s.lacks, lack.Error()) {
			s.lacks = append(s.lacks, lack.Error())
		}
	}
}

func (s *Suite) open(t *testing.T) *rig.Rig {
	r := s.target.Open(t)
	r.LeavesOut = true
	return r
}

func (s *Suite) start() (*testing.T, *rig.Rig) { return s.t, s.open(s.t) }

// run runs one case as a subtest, on a device of its own.
func (s *Suite) run(name string, test func(*testing.T, *rig.Rig)) {
	s.cases++
	s.t.Run(name, func(t *testing.T) { s.attempt(t, func() { test(t, s.open(t)) }) })
}

// each runs a subtest for each case.
func each[C any](s *Suite, cases map[string]C, test func(*testing.T, *rig.Rig, C)) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		s.run(name, func(t *testing.T, r *rig.Rig) { test(t, r, cases[name]) })
	}
}

// sleepingModes are those in which a wait ends up needing an event.
var sleepingModes = map[string]ibverbs.Mode{"events": ibverbs.EventDriven, "adaptive": ibverbs.Adaptive}
