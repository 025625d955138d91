package parse

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/model"
)

// summary gives a record's size, its alignment and the bit offset of its member b.
func summary(r *model.Record, cpu string) string {
	return fmt.Sprint(r.Size[cpu], r.Align[cpu], r.Field("b").BitOffset[cpu])
}

// These are cases that the front end gets wrong, with gcc's answers.
// tests/property tries many more against gcc itself.
func TestLayouts(t *testing.T) {
	const aligned8, packed = " __attribute__((aligned(8)))", " __attribute__((packed))"
	for header, want := range map[string]string{
		"struct x { char a; long" + aligned8 + " b; }" + packed + ";":                                "16 8 64",
		"struct x { char a; int b : 3" + aligned8 + "; };":                                           "16 8 64",
		"struct x { char a; long __attribute__((aligned(2))) b; };":                                  "16 8 64",
		"typedef long loose __attribute__((aligned(2))); struct x { char a; loose b; };":             "10 2 16",
		"typedef short strict" + aligned8 + "; struct x { char a; strict b; }" + packed + ";":        "3 1 8",
		"struct x { char a; char" + aligned8 + " c, b; };":                                           "24 8 128",
		"struct x { char a; char b, c" + aligned8 + "; };":                                           "16 8 8",
		"struct x { char a; char b __attribute__((aligned)); };":                                     "32 16 128",
		"typedef struct { long a, b; } x __attribute__((aligned(16)));":                              "16 16 64",
		"#pragma pack(push, 2)\nstruct x { char a; long b" + aligned8 + "; };\n#pragma pack(pop)":    "10 2 16",
		"#pragma pack(1)\nstruct y { int a; };\n#pragma pack()\nstruct x { char a; int b; };":        "8 4 32",
		"#define S(n) struct n { char a; int b; }\n#pragma pack(1)\nS(x);\n#pragma pack()\n#undef S": "5 1 8",
	} {
		p := load(t, header)
		if assert.Empty(t, p.Unbound, header) {
			assert.Equal(t, want, summary(p.Record("x"), "amd64"), header)
		}
	}
}

func TestUnnamedBitfieldsAlignOnlyOnArm64(t *testing.T) {
	r := load(t, "struct x { char a; int : 0; char b; };").Record("x")
	assert.Equal(t, "5 1 32", summary(r, "amd64"))
	assert.Equal(t, "8 4 32", summary(r, "arm64"))
}

func TestAnIncludedHeaderInheritsPacking(t *testing.T) {
	p, err := loadFiles(map[string]string{
		"x.h": "#pragma pack(push, 1)\n#include <y.h>\n#pragma pack(pop)\nstruct x { char a; struct y y; int b; };",
		"y.h": "struct y { char a; int b; };",
	})
	require.NoError(t, err)
	assert.Equal(t, "5 1 8", summary(p.Record("y"), "amd64"))
	assert.Equal(t, "12 4 64", summary(p.Record("x"), "amd64"))
}
