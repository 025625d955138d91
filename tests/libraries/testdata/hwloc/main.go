// This prints packages, cores and threads as lstopo --only KIND --logical --cpuset does.
package main

import (
	"fmt"
	"log"

	"example.com/app/lib"
)

func main() {
	topology := must(lib.TopologyInit())
	defer lib.TopologyDestroy(topology)
	if err := lib.TopologyLoad(topology); err != nil {
		log.Fatal(err)
	}
	set := make([]byte, 4096)
	for _, kind := range []lib.ObjType{lib.HWLOC_OBJ_PACKAGE, lib.HWLOC_OBJ_CORE, lib.HWLOC_OBJ_PU} {
		for o := must(lib.GetObjByType(topology, kind, 0)); o != nil; o = o.NextCousin {
			n := must(lib.BitmapSnprintf(set, o.Cpuset))
			fmt.Printf("%s L#%d cpuset=%s\n", must(lib.ObjTypeString(o.Type)), o.LogicalIndex, set[:n])
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
