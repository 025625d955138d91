//go:build linux

package scale

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/scratch"
)

// shapes gives headers as a start, a part to repeat with a number for @, and an end.
var shapes = []struct {
	name              string
	times             int
	start, each, stop string
}{
	{"mixed", 100, "#include <stdint.h>\n", `
		#define BIG_LIMIT@ (@ + 1)
		enum big_mode@ { BIG_ON@ = 1, BIG_OFF@ = 2 };
		struct big_item@ { uint64_t id; enum big_mode@ mode; union { int a; void *b; }; int (*op)(struct big_item@ *); };
		int big_open@(struct big_item@ *item, const char *name);
		static inline int big_run@(struct big_item@ *item) { return item->mode == BIG_ON@ ? item->op(item) : BIG_LIMIT@; }
	`, ""},
	{"macros", 1000, "", "#define BIG_@ @\n", ""},
	{"enumerators", 1000, "enum big {\n", "BIG_@,\n", "};\n"},
	{"fields", 1000, "struct big {\n", "int field@;\n", "};\n"},
	{"functions", 1000, "", "int big_@(int value);\n", ""},
}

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
				var header strings.Builder
				for i := range shape.times * factor {
					header.WriteString(strings.ReplaceAll(shape.each, "@", fmt.Sprint(i+1)))
				}
				d := scratch.New(b)
				d.Write("infiniband/verbs.h", shape.start+header.String()+shape.stop)
				d.Write("big.toml", "format = 1\npackage = 'big'\nlibrary = 'libbig.so'\nheaders = ['infiniband/verbs.h']\n")
				measure(b, d, genverbs, "generate", "-headers", ".", "-config", "big.toml")
			})
		}
	}
}

// measure adds the process's CPU time and peak resident memory to the wall time.
func measure(b *testing.B, d *scratch.Dir, program string, args ...string) {
	var seconds float64
	var kibibytes int64
	for b.Loop() {
		cmd := d.Command(program, args...)
		output, err := cmd.CombinedOutput()
		require.NoError(b, err, "%s", output)
		seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		kibibytes = max(kibibytes, int64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // narrower on 32-bit CPUs
	}
	b.ReportMetric(seconds/float64(b.N), "cpu-s/op")
	b.ReportMetric(float64(kibibytes)*1024/1e6, "peak-MB")
}
