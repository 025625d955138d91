package emit_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen/internal/emit"
	"github.com/genverbs/verbs/gen/internal/golden"
	"github.com/genverbs/verbs/gen/model"
)

// Each golden file holds the Go files of one header.
func TestGolden(t *testing.T) {
	golden.Run(t, func(t *testing.T, m *model.Model) string {
		files, err := emit.Package(m.Packages[0], "")
		require.NoError(t, err)
		var text strings.Builder
		for _, name := range slices.Sorted(maps.Keys(files)) {
			text.WriteString("-- " + name + " --\n" + string(files[name]))
		}
		return text.String()
	})
}
