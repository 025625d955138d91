// Fetchheaders puts the pinned rdma-core headers, and those of any versions it is
// given, into the cache, where tests look for them.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/genverbs/verbs/headers"
)

func main() {
	for _, version := range append([]string{headers.Pinned().Version}, os.Args[1:]...) {
		if _, err := headers.Fetch(context.Background(), version); err != nil {
			fmt.Fprintln(os.Stderr, "fetchheaders:", err)
			os.Exit(1)
		}
	}
}
