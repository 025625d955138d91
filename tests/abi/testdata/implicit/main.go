package main

import (
	"fmt"

	"github.com/genverbs/verbs"
)

var pd verbs.PD

func main() {
	mr, err := verbs.RegMRImplicit(&pd, verbs.IBV_ACCESS_LOCAL_WRITE)
	if err != nil {
		panic(err)
	}
	fmt.Printf("%v %x %v %v\n", mr.Addr, mr.Length, verbs.AccessFlags(mr.LKey), mr.PD == &pd)
	_, err = verbs.RegMRImplicit(nil, 0)
	fmt.Println(err)
}
