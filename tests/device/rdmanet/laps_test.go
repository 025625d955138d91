//go:build linux

package rdmanet

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/internal/testenv"
)

// racers are two processes that make round trips when asked.
type racers struct{ client, server program }

func (w world) startRacers(size int, command func(side string) []string) racers {
	start := func(side string, port int) program {
		args := append(command(side), side, host, strconv.Itoa(port), strconv.Itoa(size))
		return w.start(args[0], args[1:]...)
	}
	server := start("listen", 0)
	return racers{start("dial", server.number()), server}
}

// lap returns the nanoseconds of one round trip.
func (r racers) lap(trips int) float64 {
	_, err := fmt.Fprintln(r.client.stdin, trips)
	require.NoError(r.client, err)
	return float64(r.client.number()) / float64(trips)
}

func (r racers) finish() {
	_, err := fmt.Fprintln(r.client.stdin, 0)
	require.NoError(r.client, err)
	r.client.succeeds()
	r.server.succeeds()
}

func inGo(string) []string { return []string{os.Args[0], "role"} }

func (w world) inC() func(string) []string {
	path := filepath.Join(w.TempDir(), "laps")
	w.run("gcc -O2 -o " + path + " testdata/laps.c -lrdmacm")
	return func(string) []string { return []string{path} }
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Each iteration is a lap in Go and one in C. Run it with -benchtime 15x.
func BenchmarkAgainstRsockets(b *testing.B) {
	inC := beginUnchecked(b).inC()
	for _, test := range []struct{ size, trips int }{{64, 500}, {1 << 20, 4}} {
		b.Run(fmt.Sprint("bytes=", test.size), func(b *testing.B) {
			w := beginUnchecked(b)
			w.Client = b.Context() // the VM may take many minutes
			ours, theirs := w.startRacers(test.size, inGo), w.startRacers(test.size, inC)
			ours.lap(test.trips)
			theirs.lap(test.trips)
			var goTimes, cTimes, ratios []float64
			for b.Loop() {
				goTime, cTime := ours.lap(test.trips), theirs.lap(test.trips)
				goTimes, cTimes, ratios = append(goTimes, goTime), append(cTimes, cTime), append(ratios, goTime/cTime)
			}
			ours.finish()
			theirs.finish()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(goTimes)/1000, "µs/trip")
			b.ReportMetric(median(cTimes)/1000, "C-µs/trip")
			b.ReportMetric(median(ratios), "×C")
		})
	}
}

// systemCalls counts those of both processes and all their threads, from start to exit.
func (w world) systemCalls(command func(string) []string, trips int) (total int) {
	dir := w.TempDir()
	r := w.startRacers(64, func(side string) []string {
		return append([]string{testenv.Tool(w, "strace"), "-f", "-c", "-U", "calls,name", "-o", filepath.Join(dir, side)}, command(side)...)
	})
	r.lap(trips)
	r.finish()
	for _, side := range []string{"listen", "dial"} {
		summary, err := os.ReadFile(filepath.Join(dir, side))
		require.NoError(w, err)
		if testing.Verbose() {
			w.Logf("%s, %d round trips:\n%s", side, trips, summary)
		}
		fields := strings.Fields(string(summary))
		n, err := strconv.Atoi(fields[len(fields)-2])
		require.NoError(w, err)
		total += n
	}
	return total
}

// It takes the difference between a short run and a long one. Run it with -benchtime 1x.
func BenchmarkSystemCalls(b *testing.B) {
	const trips = 1000
	w := beginUnchecked(b)
	w.Client = b.Context()
	for b.Loop() {
		for unit, command := range map[string]func(string) []string{"calls/trip": inGo, "C-calls/trip": w.inC()} {
			b.ReportMetric(float64(w.systemCalls(command, 1+trips)-w.systemCalls(command, 1))/trips, unit)
		}
	}
	b.ReportMetric(0, "ns/op")
}
