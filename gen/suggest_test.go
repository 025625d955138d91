package gen_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/headers"
	"github.com/genverbs/verbs/internal/testenv"
)

// The built-in rules follow the libraries' source, which some pages contradict.
func TestRDMACoresManualMostlyAgreesWithTheRules(t *testing.T) {
	release, err := headers.Open(testenv.Prefix(t, headers.Pinned().Version))
	require.NoError(t, err)
	m, err := gen.Load(gen.Config{Release: release})
	require.NoError(t, err)
	suggested, agreed := 0, 0
	for _, p := range m.Packages {
		assert.Empty(t, gen.Suggest(p, release.Manual), "every function of %s has a rule", p.Name)
		for _, f := range p.Functions {
			p.Review = append(p.Review, f.Name+" has no rule")
		}
		for _, s := range gen.Suggest(p, release.Manual) {
			if f := p.Function(s.Name); s.Table == "functions" && f.Errors == s.Errors {
				agreed++
			} else if f != nil {
				t.Logf("%s, and the rule says %q", s, f.Errors)
			}
			suggested++
		}
	}
	t.Logf("%d of %d suggestions agree", agreed, suggested)
	assert.Greater(t, suggested, 250)
	assert.Greater(t, agreed*100, suggested*85)
}
