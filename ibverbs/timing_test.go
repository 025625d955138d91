package ibverbs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimersAreRoundedUpToTheirCodes(t *testing.T) {
	const µs = time.Microsecond
	for delay, code := range map[time.Duration]uint8{0: 12, 1: 1, 10 * µs: 1, 11 * µs: 2, 30 * µs: 3, 50 * µs: 5, 491520 * µs: 31, 655360 * µs: 0} {
		attr, err := timing(0, 0, 0, delay)
		require.NoError(t, err)
		assert.Equal(t, code, attr.MinRNRTimer, delay)
	}
	// Code 0 would wait for ever.
	for timeout, code := range map[time.Duration]uint8{0: 17, 1: 1, 67 * time.Millisecond: 14, 68 * time.Millisecond: 15, 2 * time.Hour: 31} {
		attr, err := timing(timeout, -1, -1, 0)
		require.NoError(t, err)
		assert.Equal(t, []uint8{code, 0, 0}, []uint8{attr.Timeout, attr.RetryCnt, attr.RNRRetry}, timeout)
	}
}

func TestTimersOutOfRangeAreNamed(t *testing.T) {
	refusal := func(timeout time.Duration, retries, rnrRetries int, delay time.Duration) error {
		_, err := timing(timeout, retries, rnrRetries, delay)
		assert.ErrorIs(t, err, ErrInvalid)
		return err
	}
	assert.ErrorContains(t, refusal(-1, 0, 0, 0), "Timeout is -1ns")
	assert.ErrorContains(t, refusal(3*time.Hour, 0, 0, 0), "Timeout is 3h")
	assert.ErrorContains(t, refusal(0, 8, 0, 0), " Retries is 8")
	assert.ErrorContains(t, refusal(0, 0, 263, 0), "RNRRetries is 263")
	assert.ErrorContains(t, refusal(0, 0, 0, time.Second), "RNRDelay is 1s")
}
