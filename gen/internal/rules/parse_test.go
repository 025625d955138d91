package rules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const minimal = `format = 1
package = "acme"
library = "libacme.so.1"
headers = ["acme.h"]
`

func TestWhatEditorsDoIsForgiven(t *testing.T) {
	text := minimal + "[functions.acme_open]\ndoc = '''opens\nit.'''\n"
	for name, variant := range map[string]string{
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(text, "\n", "\r"),
		"byte-order mark": "\ufeff" + text,
		"blank lines":     "\n \n" + strings.ReplaceAll(text, "\"\n", "\" \n\t\n"),
		"no last newline": strings.TrimSpace(text),
	} {
		f, err := Parse("acme.toml", []byte(variant))
		require.NoError(t, err, name)
		assert.Equal(t, "opens\nit.", f.Functions["acme_open"].Doc, name)
		assert.Equal(t, []string{".", "acme"}, []string{f.Dir, f.File}, name)
	}
}

func TestErrorsGiveTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "acme.toml: the file must begin with format = 1",
		"format = 2\nfuture = true":    "acme.toml:1: rules format 2 needs a newer genverbs",
		"format = 1":                   `add package = "NAME"`,
		"\xff\xfef\x00":                "UTF-16",
		strings.Repeat("#", MaxSize+1): "limit of 4 MiB",

		minimal + "prefix = []":                        `acme.toml:5: unknown key "prefix"; the nearest valid key is "prefixes"`,
		minimal + "Dir = 'x'":                          `acme.toml:5: unknown key "Dir"; the nearest valid key is "dir"`,
		minimal + "[function.f]":                       `acme.toml:5: unknown key "function"; the nearest valid key is "functions"`,
		minimal + "[functions]\n\nf = { error = 'x' }": `acme.toml:7: unknown key "error"; the nearest valid key is "errors"`,
		minimal + "[types.t]\nwords = []":              `acme.toml:6: the key "words" belongs at the top`,
		minimal + "prefixes = 'acme_'":                 `acme.toml:5: prefixes must be a list of strings`,
		minimal + "package = 'again'":                  `acme.toml:5: `,
		minimal + "doc = “text”":                       `acme.toml:5: unexpected character U+201C`,
		minimal + "doc\u00a0= ''":                      `acme.toml:5: unexpected character U+00A0`,
		minimal + "doc = 'open":                        `acme.toml:5: `,
		minimal + "[functions.f]\nerrors = 'minus1'":   `acme.toml:6: unknown error convention "minus1"; the nearest is "minus-one"`,
		minimal + "[functions.f]\nname = 'F(){}'":      `acme.toml:6: name: "F(){}" is not an exported Go name`,
		minimal + "[types.t]\nbits = 12":               `acme.toml:6: bits must be 8, 16, 32 or 64`,
		minimal + "[exclude]\nf = ' '":                 `acme.toml:6: give the reason`,
		minimal + "user_data = ['[']":                  `acme.toml:5: user_data: "[" is not a pattern`,
		minimal + "dir = 'a/../..'":                    `acme.toml:5: dir: ".." is not a path below`,
		minimal + "file = '../x'":                      `acme.toml:5: file: "../x" is not a plain file name`,
		minimal + `defines = { A = "1\n#error" }`:      `acme.toml:5: A: "1\n#error" is not one line`,
	} {
		_, err := Parse("acme.toml", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}
