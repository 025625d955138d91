package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func save(t *testing.T, results string) []string {
	path := filepath.Join(t.TempDir(), "saved.txt")
	require.NoError(t, os.WriteFile(path, []byte(results), 0o600))
	return []string{path}
}

func TestTable(t *testing.T) {
	results := "goos: linux\ngoarch: amd64\ncpu: Some CPU\n"
	for _, ns := range []float64{10, 9, 10, 11, 10, 10} {
		results += fmt.Sprintf("BenchmarkPoll/impl=c/batch=1-2 100 %v ns/op\n", ns) +
			"BenchmarkPoll/impl=cgo/batch=1-2 100 50 ns/op 0 B/op\n" +
			"BenchmarkPoll/impl=raw/batch=1-2 100 45 ns/op\n"
	}
	results += "BenchmarkPost/impl=raw/from=fresh/batch=16-2 100 2000 ns/op\nBenchmarkOther-2 100 1 ns/op\nBenchmarkWakeup/impl=safe-2 9 7 ns/op\nPASS\n"

	var out strings.Builder
	require.NoError(t, run(plan{}, save(t, results), &out))
	assert.Equal(t, `Median ns, ± its 95% confidence interval, (ratio to C). linux/amd64, Some CPU.

| call            | batch |         c |              cgo |              raw |
| --------------- | ----: | --------: | ---------------: | ---------------: |
| Poll            |     1 | 10.0 ±10% | 50.0 ±0% (5.00×) | 45.0 ±0% (4.50×) |
| Post/from=fresh |    16 |           |                  |          2000 ±∞ |

| call   |   safe |
| ------ | -----: |
| Wakeup | 7.0 ±∞ |
`, out.String())
}

func TestRatioIsTakenWithinEachRound(t *testing.T) {
	var results string
	for _, round := range [][2]int{{30, 60}, {10, 20}, {11, 70}} {
		results += fmt.Sprintf("BenchmarkPoll/impl=c 1 %d ns/op\nBenchmarkPoll/impl=raw 1 %d ns/op\n", round[0], round[1])
	}
	var out strings.Builder
	require.NoError(t, run(plan{}, save(t, results), &out))
	assert.Contains(t, out.String(), "60.0 ±∞ (2.00×)")
}

func TestBadInputPrintsNoTable(t *testing.T) {
	for want, files := range map[string][]string{
		"no benchmark with /impl=": save(t, "PASS\n"),
		"saved.txt:2":              save(t, "BenchmarkPoll/impl=c 1 1 ns/op\nBenchmarkPoll/impl=raw 100 fast ns/op\n"),
		"absent.txt":               {filepath.Join(t.TempDir(), "absent.txt")},
		"one file at most":         {"a", "b"},
		"-count is 0":              nil,
	} {
		var out strings.Builder
		assert.ErrorContains(t, run(plan{}, files, &out), want)
		assert.Empty(t, out.String())
	}
}
