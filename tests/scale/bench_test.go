//go:build linux

package scale

import (
	"fmt"
	"testing"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// BenchmarkGenerate runs the command for all the built-in packages.
func BenchmarkGenerate(b *testing.B) {
	testenv.Include(b)
	measure(b, scratch.New(b), scratch.Genverbs(b), "generate")
}

// BenchmarkScale should cost at most twelve times as much for ten times the declarations.
func BenchmarkScale(b *testing.B) {
	genverbs := scratch.Genverbs(b)
	for _, shape := range shapes {
		for _, factor := range []int{1, 10} {
			b.Run(fmt.Sprintf("shape=%s/size=%dx", shape.name, factor), func(b *testing.B) {
				d := scratch.New(b)
				d.Write("infiniband/verbs.h", shape.header(shape.times*factor))
				d.Write("big.toml", rules)
				measure(b, d, genverbs, "generate", "-headers", ".", "-config", "big.toml")
			})
		}
	}
}

// measure adds the process's CPU time and peak resident memory to the wall time.
func measure(b *testing.B, d *scratch.Dir, program string, args ...string) {
	var seconds, peak float64
	for b.Loop() {
		cpu, megabytes := cost(b, d, program, args...)
		seconds, peak = seconds+cpu.Seconds(), max(peak, megabytes)
	}
	b.ReportMetric(seconds/float64(b.N), "cpu-s/op")
	b.ReportMetric(peak, "peak-MB")
}
