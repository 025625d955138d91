package differential

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/tests/internal/oracle"
	"github.com/genverbs/verbs/tests/internal/probe"
)

var seed = flag.Uint64("seed", 1, "seed of the random inputs")

func TestGoDoesWhatCDoes(t *testing.T) {
	s := oracle.Pinned(t)
	for _, cpu := range oracle.CPUs() {
		t.Run(cpu, func(t *testing.T) {
			t.Parallel()
			report := s.Probe(t, cpu, probe.Request{Calls: true, Seed: *seed})
			oracle.Pass(t, report)
			for _, what := range []string{
				"inline functions", "macro functions", "exported functions", "direct forms",
				"trials with a nil slot", "trials with a legacy context", "trials with a shorter verbs_context",
			} {
				assert.Positive(t, report.Counts[what], what)
			}
		})
	}
}
