//go:build linux

package faults

import (
	"testing"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/tests/internal/anydevice"
	"github.com/genverbs/verbs/tests/internal/rig"
)

// plug opens a new fake device.
func plug(t *testing.T, config fakeverbs.Config, options ...ibverbs.Option) (*fakeverbs.Device, *rig.Rig) {
	t.Helper()
	fake := fakeverbs.New(t, config)
	return fake, rig.Open(t, fake.Name, options...)
}

func eachProvider(t *testing.T, test func(*testing.T, *fakeverbs.Device, *rig.Rig)) {
	for _, provider := range fakeverbs.Providers {
		t.Run(provider.String(), func(t *testing.T) {
			fake, r := plug(t, fakeverbs.Config{Provider: provider})
			test(t, fake, r)
		})
	}
}

func TestAnyDevice(t *testing.T) {
	devices := []struct {
		name     string
		config   fakeverbs.Config
		extended bool
	}{
		{"mlx5 extended", fakeverbs.Config{Provider: fakeverbs.MLX5}, true},
		{"rxe", fakeverbs.Config{Provider: fakeverbs.RXE}, false},
		{"mlx5", fakeverbs.Config{Provider: fakeverbs.MLX5}, false},
		{"siw", fakeverbs.Config{Provider: fakeverbs.SIW}, false},
		{"unknown level-triggered", fakeverbs.Config{Provider: fakeverbs.Unknown, LevelTriggered: true}, false},
	}
	if testing.Short() {
		devices = devices[:2]
	}
	for _, device := range devices {
		t.Run(device.name, func(t *testing.T) {
			anydevice.Run(t, func(t *testing.T) *rig.Rig {
				_, r := plug(t, device.config)
				r.Extended = device.extended
				return r
			})
		})
	}
}
