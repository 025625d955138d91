package pollfd

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func (s *source) bell(t *testing.T) *Bell {
	b, err := NewBell(s.fd, false)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func rings(ctx context.Context, t *testing.T, b *Bell) bool {
	pending, err := b.Wait(ctx)
	require.NoError(t, err)
	return pending
}

func TestBellRingsWhileAnEventIsUnread(t *testing.T) {
	s := newSource(t, 0)
	b := s.bell(t)
	time.AfterFunc(time.Millisecond, func() { s.raise(t, "ab") })
	for range 2 {
		require.True(t, rings(t.Context(), t, b))
		require.True(t, b.Pending())
		require.NoError(t, s.read())
	}
	assert.False(t, b.Pending())
	assert.ErrorIs(t, s.read(), unix.EAGAIN)
	b.Close()
	assert.True(t, s.blocks(t))
}

func TestBellMakesAnOwnedDescriptorNonBlocking(t *testing.T) {
	s := newSource(t, 0)
	b, err := NewBell(s.fd, true)
	require.NoError(t, err)
	defer b.Close()
	assert.False(t, s.blocks(t))
}

func TestBellIsInterruptedBeforeOrDuringAWait(t *testing.T) {
	s := newSource(t, 0)
	b := s.bell(t)
	b.Interrupt()
	assert.False(t, rings(t.Context(), t, b))
	time.AfterFunc(time.Millisecond, b.Interrupt)
	assert.False(t, rings(t.Context(), t, b))
	s.raise(t, "a")
	assert.True(t, rings(t.Context(), t, b), "an interrupt ends one wait")
}

func TestBellObeysNewAndRecurringContexts(t *testing.T) {
	s := newSource(t, 0)
	b := s.bell(t)
	for earlier := range 3 * len(b.contexts.recent) {
		ctx, cancel := context.WithCancel(t.Context())
		s.raise(t, "a")
		for range earlier % 3 {
			rings(ctx, t, b)
		}
		require.NoError(t, s.read())
		time.AfterFunc(time.Millisecond, cancel)
		for ctx.Err() == nil {
			rings(ctx, t, b)
		}
		assert.False(t, rings(ctx, t, b))
	}
}

func TestBellAllocatesNothingForRecurringContexts(t *testing.T) {
	s := newSource(t, 0)
	b := s.bell(t)
	s.raise(t, "a")
	other, cancel := context.WithCancel(t.Context())
	defer cancel()
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		for _, ctx := range [...]context.Context{t.Context(), other} {
			_, _ = b.Wait(ctx)
		}
	}))
}

func TestClosingABellEndsItsWait(t *testing.T) {
	b := newSource(t, 0).bell(t)
	time.AfterFunc(time.Millisecond, b.Close)
	_, err := b.Wait(t.Context())
	assert.Error(t, err)
}
