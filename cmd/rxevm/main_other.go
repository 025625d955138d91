//go:build !linux

package main

import (
	"fmt"
	"os"

	"github.com/genverbs/verbs/cmd/rxevm/internal/wire"
)

func main() {
	fmt.Fprintln(os.Stderr, "rxevm: the VM runs the host's own programs, so the host must be linux/amd64")
	os.Exit(wire.StatusFailed)
}
