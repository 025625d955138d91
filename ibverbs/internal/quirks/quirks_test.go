package quirks

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestUnknownProvidersGetTheCarefulPath(t *testing.T) {
	for _, name := range []string{"", "future"} {
		h := Of(name, 65)
		assert.Zero(t, h.NoSyscall)
		assert.True(t, h.FlushNeedsModifyQP)
	}
	assert.False(t, Of("mlx5", 65).FlushNeedsModifyQP)
}

func TestVerbsThatMakeSystemCalls(t *testing.T) {
	assert.Zero(t, Of("rxe", 65).NoSyscall&(Send|Arm))
	assert.Zero(t, Of("siw", 65).NoSyscall&Send)
}

func TestReleaseLimits(t *testing.T) {
	for release, want := range map[int]bool{0: true, 44: true, 58: true, 59: false, 65: false} {
		assert.Equal(t, want, Of("rxe", release).FaultyExtendedPoll, "release %d", release)
		assert.False(t, Of("mlx5", release).FaultyExtendedPoll)
	}
	for release, want := range map[int]bool{0: false, 28: true, 44: true, 45: false} {
		assert.Equal(t, want, Of("", release).Lacks&Flush != 0, "release %d", release)
	}
}
