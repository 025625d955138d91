// Rping checks a connection with RDMA reads and writes. Either end can be
// rdma-core's rping.
//
//	rping -s [-v] [-S size] [-a address] [-p port]
//	rping -c [-vV] [-S size] [-C count] -a address [-p port]
//
// In each ping the client offers a buffer of text, which the server reads, and
// then a second buffer, into which the server writes the text back. The server
// serves one client, whose -S must not exceed its own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
)

func main() {
	o, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		os.Exit(2)
	}
	run := ping
	if o.server {
		run = serve
	}
	if err := run(context.Background(), o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "rping:", err)
		os.Exit(1)
	}
}
