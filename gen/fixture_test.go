package gen_test

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/gen"
	"github.com/genverbs/verbs/gen/model"
	"github.com/genverbs/verbs/headers"
)

// load binds one header. Its rules begin on line 6 of acme.toml.
func load(header, rules string) (*model.Model, error) {
	config, err := configure(header, rules)
	if err != nil {
		return nil, err
	}
	return gen.Load(config)
}

func configure(header, rules string) (gen.Config, error) {
	r, err := gen.ParseRules("acme.toml", []byte(`format = 1
		package = "acme"
		library = "libacme.so.1"
		headers = ["acme.h"]
		prefixes = ["acme_"]
	`+rules))
	release := &headers.Release{FS: fstest.MapFS{"acme.h": {Data: []byte(header)}}}
	return gen.Config{Release: release, Rules: []*gen.Rules{r}}, err
}

func mustLoad(t *testing.T, header, rules string) *model.Model {
	t.Helper()
	m, err := load(header, rules)
	require.NoError(t, err)
	return m
}

func mustEmit(t *testing.T, m *model.Model) gen.Files {
	t.Helper()
	files, err := gen.Emit(m)
	require.NoError(t, err)
	return files
}
