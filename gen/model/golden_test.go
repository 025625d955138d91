package model_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/internal/golden"
	"github.com/genverbs/verbs/gen/model"
)

func saved(t *testing.T, m *model.Model) string {
	var text strings.Builder
	require.NoError(t, m.WriteJSON(&text))
	return text.String()
}

// Each golden file is a saved model, which reads back as it was written.
func TestGolden(t *testing.T) {
	golden.Run(t, func(t *testing.T, m *model.Model) string {
		text := saved(t, m)
		again, err := model.ReadJSON("saved", strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, text, saved(t, again))
		return text
	})
}

func TestAModelThatContradictsItselfIsRefused(t *testing.T) {
	text, err := os.ReadFile("testdata/extended.golden")
	require.NoError(t, err)
	for _, c := range []struct{ old, new, want string }{
		{`"format": 3`, `"format": 4`, "format 4 needs a newer genverbs"},
		{`"format": 3`, `"format": 3, "colour": 1`, `unknown field "colour"`},
		{`"amd64"` + "\n", `"amd64", "sparc"`, `unknown or repeated CPU "sparc"`},
		{`"amd64"` + "\n", `"amd64", "arm64"`, `no valid size for "arm64"`},
		{`"2.5"`, `"2.5; x"`, "not a decimal number"},
		{`"linkage": "member"`, `"linkage": "inline"`, `bad C name "acme_ops.stop"`},
		{`"dir": "."`, `"dir": "../x"`, "not below the output directory"},
	} {
		require.Contains(t, string(text), c.old)
		_, err := model.ReadJSON("m.json", strings.NewReader(strings.Replace(string(text), c.old, c.new, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}
