package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/genverbs/verbs/gen"
)

var commands = []command{
	initCommand,
	generateCommand,
	checkCommand,
	verifyCommand,
	modelCommand,
	diffCommand,
	updateCommand,
	devxCommand,
}

// The exit statuses are those of diff(1).
const (
	statusFinding = 1
	statusTrouble = 2
)

// A finding is the answer "no" from a command that ran to its end.
type finding struct{ error }

func main() {
	// Most of what a run allocates is syntax that dies at once. This trades memory for time.
	debug.SetGCPercent(200)
	// A signal stops all but the replacing of files, which no further one cuts short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	if len(args) == 0 {
		printUsage(stderr)
		return statusTrouble
	}
	name, args := args[0], args[1:]
	if slices.Contains([]string{"help", "-h", "-help", "--help"}, name) {
		if len(args) == 0 {
			printUsage(stdout)
			return 0
		}
		name, args = args[0], []string{"-h"}
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	if i < 0 {
		fmt.Fprintf(stderr, "genverbs: unknown command %q; `genverbs help` lists them\n", name)
		return statusTrouble
	}
	err := commands[i].run(ctx, args, stdout)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(stderr, "genverbs:", err)
	if errors.Is(err, gen.ErrInternal) {
		fmt.Fprintln(stderr, "This is a bug in genverbs, not in your input. Please report it with the headers and the rules.")
	}
	if _, ok := errors.AsType[finding](err); ok {
		return statusFinding
	}
	return statusTrouble
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, "usage: genverbs COMMAND [flags]\n\n")
	for _, c := range commands {
		fmt.Fprintf(w, "  %-16s %s\n", c.synopsis(), c.help)
	}
	fmt.Fprint(w, "\n`genverbs help COMMAND` lists a command's flags.\n")
}
