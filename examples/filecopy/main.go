// Filecopy moves a file to another host by RDMA write, and checks its SHA-256.
//
//	filecopy receive [host]:port FILE
//	filecopy send FILE host:port
//
// The receiver takes one file from the first sender, with no authentication. It
// creates or replaces FILE only when all has arrived and the checksum agrees.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

const usage = `usage: filecopy receive [host]:port FILE
       filecopy send FILE host:port`

func main() {
	if len(os.Args) != 4 || os.Args[1] != "send" && os.Args[1] != "receive" {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var sum []byte
	var err error
	path := os.Args[2]
	if os.Args[1] == "send" {
		sum, err = send(ctx, path, os.Args[3], os.Stderr)
	} else {
		path = os.Args[3]
		sum, err = receive(ctx, os.Args[2], path, os.Stderr)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "filecopy:", err)
		os.Exit(1)
	}
	fmt.Printf("%x  %s\n", sum, path)
}
