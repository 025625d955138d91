// Benchtable runs the benchmarks in tests/bench and prints the Markdown tables of
// docs/benchmarks.md: each implementation's median time, its spread and its
// ratio to C.
//
// Usage:
//
//	benchtable [flags]
//	benchtable FILE
//
// The second form reads saved output of go test -bench, or standard input if
// FILE is "-".
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

func main() {
	var p plan
	flag.StringVar(&p.bench, "bench", ".", "run the benchmarks that match this `regexp`")
	flag.StringVar(&p.benchtime, "benchtime", "100x", "run each benchmark for this many laps, or this `time`, per round")
	flag.IntVar(&p.rounds, "count", 40, "number of rounds; a spread needs at least 6")
	flag.StringVar(&p.device, "device", "", "measure this `adapter` and not the emulated one")
	flag.IntVar(&p.port, "port", 1, "the adapter's port")
	flag.IntVar(&p.gid, "gid", 0, "the adapter's GID `index`")
	flag.Parse()
	if err := run(p, flag.Args(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "benchtable:", err)
		os.Exit(1)
	}
}

func run(p plan, files []string, out io.Writer) error {
	var (
		results []byte
		err     error
		name    = "results"
	)
	switch {
	case len(files) > 1:
		return errors.New("give one file at most: a ratio means something only within a run")
	case len(files) == 0:
		results, err = p.measure()
	case files[0] == "-":
		results, err = io.ReadAll(os.Stdin)
	default:
		name = files[0]
		results, err = os.ReadFile(name)
	}
	if err != nil {
		return err
	}
	t, err := readTable(bytes.NewReader(results), name)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, t.markdown())
	return err
}
