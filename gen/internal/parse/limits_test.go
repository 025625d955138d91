package parse

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// chain returns headers that include one another to the given depth.
func chain(depth int) map[string]string {
	files := map[string]string{"x.h": "#include <2.h>"}
	for i := 2; i < depth; i++ {
		files[fmt.Sprint(i, ".h")] = fmt.Sprintf("#include <%d.h>", i+1)
	}
	files[fmt.Sprint(depth, ".h")] = ""
	return files
}

// doubling returns macros of which the last expands to 2^n tokens.
func doubling(n int) (text string) {
	text = "#define _M0 ;\n"
	for i := range n {
		text += fmt.Sprintf("#define _M%d _M%d _M%[2]d\n", i+1, i)
	}
	return text + fmt.Sprint("_M", n)
}

func TestLimits(t *testing.T) {
	_, err := loadFiles(chain(maxIncludeDepth))
	assert.NoError(t, err)

	cases := map[string]map[string]string{
		"65.h: includes nest deeper than the limit of 64": chain(maxIncludeDepth + 1),
		"x.h: includes nest deeper":                       {"x.h": "#include <x.h>\n#include <x.h>"},
		"y.h: more includes than the limit":               {"x.h": strings.Repeat("#include <y.h>\n", maxIncludes), "y.h": ""},
		"x.h: larger than the limit of 8 MiB":             {"x.h": strings.Repeat(" ", maxHeaderSize+1)},
		"y.h: larger than the limit of 8 MiB":             {"x.h": "#include <y.h>", "y.h": strings.Repeat(" ", maxHeaderSize+1)},
		"x.h:20001: more than the limit of 20000 macros":  {"x.h": strings.Repeat("#define A 1\n", maxMacros+1)},
		"x.h:1: more than the limit of 500000 tokens":     {"x.h": strings.Repeat(";", maxTokens+1)},
	}
	if !testing.Short() {
		cases["expansion"] = map[string]string{"x.h": doubling(40)}
	}
	for want, files := range cases {
		_, err := loadFiles(files)
		assert.ErrorContains(t, err, want)
	}
}
