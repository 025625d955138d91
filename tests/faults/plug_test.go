//go:build linux && !nordma

package faults

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func TestMain(m *testing.M) {
	emulated.Main(m, emulated.Config{Adapter: emulated.MLX5, Release: emulated.Pinned})
}

// plug opens the emulated device behind a fake provider.
func plug(t *testing.T, config fakeverbs.Config, options ...ibverbs.Option) (*fakeverbs.Fake, *rig.Rig) {
	t.Helper()
	rig.CheckLeaks(t)
	context, fake := fakeverbs.Open(t, config)
	device, err := ibverbs.AdoptDevice(context, options...)
	require.NoError(t, err)
	require.Equal(t, config.Provider.String(), device.Provider())
	return fake, rig.On(t, device)
}

// queryQP returns the attributes that a QP was given.
func queryQP(t *testing.T, qp *ibverbs.QP) (attr verbs.QPAttr) {
	require.NoError(t, verbs.QueryQP(qp.Raw(), &attr, verbs.IBV_QP_AV, new(verbs.QPInitAttr)))
	return attr
}

func eachProvider(t *testing.T, test func(*testing.T, *fakeverbs.Fake, *rig.Rig)) {
	for _, provider := range fakeverbs.Providers {
		t.Run(provider.String(), func(t *testing.T) {
			fake, r := plug(t, fakeverbs.Config{Provider: provider})
			test(t, fake, r)
		})
	}
}
