// Package anydevice holds the tests of package ibverbs that need no injected
// fault. tests/device/safe runs them on Soft-RoCE, which is the judge.
// tests/faults runs them on each fake provider, which adds the race detector,
// the direct call path, and a device that reports misuse.
package anydevice

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/suite"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/tests/internal/rig"
)

// Suite has the tests as its methods.
type Suite struct {
	suite.Suite
	open func(*testing.T) *rig.Rig
}

// Run runs every test, each on a device that open has just opened.
func Run(t *testing.T, open func(*testing.T) *rig.Rig) {
	suite.Run(t, &Suite{open: open})
}

func (s *Suite) start() (*testing.T, *rig.Rig) { return s.T(), s.open(s.T()) }

// each runs a subtest for each case, on a device of its own.
func each[C any](s *Suite, cases map[string]C, test func(*testing.T, *rig.Rig, C)) {
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		s.T().Run(name, func(t *testing.T) { test(t, s.open(t), cases[name]) })
	}
}

// sleepingModes are those in which a wait ends up needing an event.
var sleepingModes = map[string]ibverbs.Mode{"events": ibverbs.EventDriven, "adaptive": ibverbs.Adaptive}

// laps is how often to repeat something that needs repeating.
func laps(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}
