//go:build linux

package scale

import (
	"fmt"
	"strings"
)

const rules = "format = 1\npackage = 'big'\nlibrary = 'libbig.so'\nheaders = ['infiniband/verbs.h']\n"

// A shape is a header's start, a part to repeat with a number for @, and its end.
type shape struct {
	name              string
	times             int
	start, each, stop string
}

func (s shape) header(times int) string {
	var text strings.Builder
	for i := range times {
		text.WriteString(strings.ReplaceAll(s.each, "@", fmt.Sprint(i+1)))
	}
	return s.start + text.String() + s.stop
}

var shapes = []shape{
	{"mixed", 100, "#include <stdint.h>\n", `
		#define BIG_LIMIT@ (@ + 1)
		enum big_mode@ { BIG_ON@ = 1, BIG_OFF@ = 2 };
		struct big_item@ { uint64_t id; enum big_mode@ mode; union { int a; void *b; }; int (*op)(struct big_item@ *); };
		int big_open@(struct big_item@ *item, const char *name);
		static inline int big_run@(struct big_item@ *item) { return item->mode == BIG_ON@ ? item->op(item) : BIG_LIMIT@; }
	`, ""},
	{"macros", 1000, "", "#define BIG_@ @\n", ""},
	{"enumerators", 1000, "enum big {\n", "BIG_@,\n", "};\n"},
	{"fields", 1000, "struct big {\n", "int field@;\n", "};\n"},
	{"functions", 1000, "", "int big_@(int value);\n", ""},
}
