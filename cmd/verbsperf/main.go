// Verbsperf measures bandwidth and latency through package ibverbs. It is the
// client or the server of perftest's program of the same name, or of itself.
//
//	verbsperf TEST [flags]         # the server
//	verbsperf TEST [flags] HOST    # the client
//
// TEST is write_bw, read_bw, send_bw, write_lat, read_lat or send_lat. Give both
// ends the same flags. See docs/verbsperf.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

const (
	exitFailed = 1
	exitUsage  = 2
)

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parseOptions(args, stdout)
	if errors.Is(err, pflag.ErrHelp) {
		return 0
	} else if err != nil {
		fmt.Fprintf(stderr, "verbsperf: %v\nverbsperf -h lists the tests and the flags.\n", err)
		return exitUsage
	}
	r := &report{options: o, out: stdout}
	// What was measured before an error is worth having.
	if err := errors.Join(measure(ctx, o, r, stderr), r.finish()); err != nil {
		fmt.Fprintln(stderr, "verbsperf:", err)
		return exitFailed
	}
	return 0
}
