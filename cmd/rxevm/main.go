//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/genverbs/verbs/cmd/rxevm/internal/guest"
	"github.com/genverbs/verbs/cmd/rxevm/internal/wire"
)

// A stop is a reason to end the VM early, with the exit status that tells it.
type stop struct {
	reason string
	status int
}

func (s *stop) Error() string { return s.reason }

// The kernel kills QEMU when the thread that started it ends, so main stays on
// the thread that lives as long as the process.
func init() { runtime.LockOSThread() }

func main() {
	if guest.IsInit() {
		guest.Main()
	}
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(wire.StatusFailed)
	}
	ctx := stopOnSignal(context.Background())
	if opts.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, opts.timeout,
			&stop{fmt.Sprintf("the time limit of %v has passed; -timeout sets it", opts.timeout), wire.StatusTimeout})
		defer cancel()
	}
	status, err := run(ctx, opts)
	if stopped, ok := errors.AsType[*stop](context.Cause(ctx)); ok {
		status, err = stopped.status, stopped
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rxevm:", err)
	}
	os.Exit(status)
}

func stopOnSignal(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	go func() {
		received := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(&stop{"stopped by signal: " + received.String(), wire.StatusSignal + int(received)})
	}()
	return ctx
}
