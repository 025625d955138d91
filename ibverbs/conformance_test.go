package ibverbs_test

import (
	"cmp"
	"testing"

	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/conformance"
	"github.com/genverbs/verbs/internal/rig"
)

// inMemory is the in-memory device, with the quirks of a provider if one is named.
func inMemory(provider string, options ...ibverbstest.Option) conformance.Target {
	var host *ibverbstest.Host
	return conformance.Target{
		Column: map[string]string{"": "in memory"}[provider],
		DC:     provider == "mlx5",
		Open: func(t *testing.T) *rig.Rig {
			host = ibverbstest.Install(t, append(options, ibverbstest.Provider(provider))...)
			r := rig.Open(t, "")
			r.Brief = provider != ""
			return r
		},
		SetLink: func(_ *testing.T, up bool) { host.SetLink(up) },
	}
}

func TestConformance(t *testing.T) {
	for _, provider := range append([]string{""}, ibverbstest.Providers()...) {
		t.Run(cmp.Or(provider, "default"), func(t *testing.T) { conformance.Run(t, inMemory(provider)) })
	}
}

func TestConformanceOnInfiniBand(t *testing.T) {
	target := inMemory("mlx5", ibverbstest.InfiniBand(0))
	target.InfiniBand = true
	conformance.Run(t, target)
}
