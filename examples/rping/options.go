package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"regexp"
	"strconv"
)

// The smallest size holds the longest label and the final zero.
const minSize, maxSize = len("rdma-ping-2147483647: ") + 1, 65535

type options struct {
	server, client, verbose, validate bool
	host                              string
	port, count, size                 int
}

func (o options) address() string { return net.JoinHostPort(o.host, strconv.Itoa(o.port)) }

// parseOptions reads the command line, and explains a bad one on stderr.
func parseOptions(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("rping", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.BoolVar(&o.server, "s", false, "be the server")
	flags.BoolVar(&o.client, "c", false, "be the client")
	flags.StringVar(&o.host, "a", "", "the server's `address` (for the server, by default all of them)")
	flags.IntVar(&o.port, "p", 7174, "the server's `port`")
	flags.IntVar(&o.count, "C", 0, "`number` of pings that the client sends (default: no end)")
	flags.IntVar(&o.size, "S", 64, "size of a ping in `bytes`")
	flags.BoolVar(&o.verbose, "v", false, "print each ping")
	flags.BoolVar(&o.validate, "V", false, "have the client check that each ping comes back unchanged")
	if err := flags.Parse(ungroup(args)); err != nil {
		return o, err
	}

	var err error
	switch {
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected %q; the address goes after -a", flags.Arg(0))
	case o.server == o.client:
		err = errors.New("give one of -s and -c")
	case o.client && o.host == "":
		err = errors.New("the client needs the server's address, after -a")
	default:
		err = errors.Join(
			inRange("p", o.port, 1, math.MaxUint16),
			inRange("C", o.count, 0, math.MaxInt32),
			inRange("S", o.size, minSize, maxSize),
		)
	}
	if err != nil {
		fmt.Fprintln(stderr, "rping:", err)
	}
	return o, err
}

var grouped = regexp.MustCompile(`^-[scvV]+$`)

// ungroup turns -vV into -v -V, as getopt would.
func ungroup(args []string) (single []string) {
	for _, arg := range args {
		if !grouped.MatchString(arg) {
			single = append(single, arg)
			continue
		}
		for _, letter := range arg[1:] {
			single = append(single, "-"+string(letter))
		}
	}
	return single
}

func inRange(name string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("-%s is %d; it must be from %d to %d", name, value, least, most)
	}
	return nil
}
