//go:build linux

package rdmanet

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// racers are two processes that make round trips when asked.
type racers struct{ client, server program }

func (w world) startRacers(size int, command ...string) racers {
	start := func(side string, port int) program {
		args := append(slices.Clone(command), side, host, strconv.Itoa(port), strconv.Itoa(size))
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

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// Each iteration is a lap in Go and one in C. Run it with -benchtime 15x.
func BenchmarkAgainstRsockets(b *testing.B) {
	inC := filepath.Join(b.TempDir(), "laps")
	beginUnchecked(b).run("gcc -O2 -o " + inC + " testdata/laps.c -lrdmacm")
	for _, test := range []struct{ size, trips int }{{64, 500}, {1 << 20, 4}} {
		b.Run(fmt.Sprint("bytes=", test.size), func(b *testing.B) {
			w := beginUnchecked(b)
			w.Client = b.Context() // the VM may take many minutes
			ours, theirs := w.startRacers(test.size, os.Args[0], "role"), w.startRacers(test.size, inC)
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
