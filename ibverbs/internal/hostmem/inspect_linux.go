package hostmem

import (
	"fmt"
	"os"
	"strings"
)

// Inspect says how memory is mapped. It is slow, and for explaining a failure.
func Inspect(memory []byte) Kind {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return Kind{}
	}
	first := uint64(start(memory))
	return inspect(string(maps), first, first+uint64(len(memory)))
}

func inspect(maps string, start, end uint64) (kind Kind) {
	for line := range strings.Lines(maps) {
		var from, to uint64
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); err != nil || to <= start {
			continue
		}
		if from > start || start >= end {
			break
		}
		kind.Inaccessible = kind.Inaccessible || !strings.Contains(rights, "r")
		kind.ReadOnly = kind.ReadOnly || !strings.Contains(rights, "w")
		kind.Shared = kind.Shared || strings.Contains(rights, "s")
		kind.Huge = kind.Huge || strings.Contains(line, "/anon_hugepage")
		start = to
	}
	kind.Inaccessible = kind.Inaccessible || start < end
	return kind
}
