package main

import (
	"fmt"
	"os"

	"github.com/genverbs/verbs/ibverbs"
)

func main() {
	fmt.Println("started")
	if len(os.Args) > 1 {
		fmt.Println(ibverbs.Open(os.Args[1]))
	}
}
