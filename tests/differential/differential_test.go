package differential

import (
	"flag"
	"slices"
	"testing"

	"github.com/genverbs/verbs/tests/internal/oracle"
	"github.com/genverbs/verbs/tests/internal/probe"
)

var seed = flag.Uint64("seed", 1, "seed of the random inputs")

func TestGoDoesWhatCDoes(t *testing.T) {
	s := oracle.Pinned(t)
	for _, cpu := range oracle.CPUs() {
		t.Run(cpu, func(t *testing.T) {
			t.Parallel()
			report := s.Probe(t, cpu, probe.Request{Layouts: true, Calls: true, Seed: *seed})
			oracle.Pass(t, report, slices.Concat(oracle.LayoutCounts, oracle.CallCounts)...)
		})
	}
	if !testing.Short() {
		t.Run("mistranslations are caught", mistranslationsAreCaught)
	}
}
