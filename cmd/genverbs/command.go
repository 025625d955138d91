package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

type command struct {
	name     string
	operands []string // their names; all are required, and a last "NAME..." may repeat
	help     string
	// setup declares the flags, and returns what to do once they are parsed.
	setup func(*flag.FlagSet) action
}

type action func(ctx context.Context, operands []string, stdout io.Writer) error

func (c command) synopsis() string {
	return strings.Join(append([]string{c.name}, c.operands...), " ")
}

func (c command) run(ctx context.Context, args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	act := c.setup(flags)
	operands, err := parseFlags(flags, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(stdout, "genverbs %s: %s\n\n", c.synopsis(), c.help)
		flags.SetOutput(stdout)
		flags.PrintDefaults()
		return err
	case err != nil:
	case len(operands) > len(c.operands) && !strings.HasSuffix(c.synopsis(), "..."):
		err = fmt.Errorf("unexpected argument %q", operands[len(c.operands)])
	case len(operands) < len(c.operands):
		err = fmt.Errorf("%s is missing", c.operands[len(operands)])
	case slices.Contains(operands, ""):
		err = fmt.Errorf("%s is empty", c.operands[min(slices.Index(operands, ""), len(c.operands)-1)])
	default:
		return act(ctx, operands, stdout)
	}
	return fmt.Errorf("%w; see `genverbs help %s`", err, c.name)
}

// parseFlags accepts flags before, between and after the operands.
func parseFlags(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return operands, err
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

// An empty path is most often an unset shell variable, and must not mean the default.
var errEmpty = errors.New("it is empty")

func setTo(target *string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errEmpty
		}
		*target = value
		return nil
	}
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errEmpty
		}
		*list = append(*list, value)
		return nil
	}
}
