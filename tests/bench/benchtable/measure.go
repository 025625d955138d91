package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// plan says what to measure.
type plan struct {
	bench, benchtime, device string
	rounds, port, gid        int
}

// measure runs every benchmark once per round. go test -count would repeat each
// one in place, and a slow spell of the machine would then skew one ratio.
func (p plan) measure() ([]byte, error) {
	if p.rounds < 1 {
		return nil, fmt.Errorf("-count is %d and must be at least 1", p.rounds)
	}
	dir, err := os.MkdirTemp("", "benchtable")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	fmt.Fprintln(os.Stderr, "building")
	program := filepath.Join(dir, "bench.test")
	if _, err := outputOf(exec.Command("go", "test", "-c", "-vet=off", "-o", program, "github.com/genverbs/verbs/tests/bench")); err != nil {
		return nil, fmt.Errorf("build the benchmarks: %w", err)
	}
	var results []byte
	for round := range p.rounds {
		fmt.Fprintf(os.Stderr, "round %d of %d\n", round+1, p.rounds)
		cmd := exec.Command(program, "-test.run=^$", "-test.bench="+p.bench, "-test.benchtime="+p.benchtime,
			"-device="+p.device, "-port="+strconv.Itoa(p.port), "-gid="+strconv.Itoa(p.gid))
		cmd.Env = append(os.Environ(), "VERBS_TEST_STRICT=1") // a missing tool is an error, not an empty table
		output, err := outputOf(cmd)
		if err != nil {
			return nil, fmt.Errorf("run the benchmarks: %w", err)
		}
		results = append(results, output...)
	}
	return results, nil
}

// outputOf returns what cmd prints, or an error that includes it.
func outputOf(cmd *exec.Cmd) ([]byte, error) {
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%v: %w\n%s%s", cmd, err, output, exit.Stderr)
	}
	return output, err
}
