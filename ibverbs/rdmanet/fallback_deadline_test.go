package rdmanet_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ibverbs/rdmanet"
)

// overdue is a context whose deadline has passed, and whose timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestAFallbackDialThatRunsOutOfTimeIsATimeout(t *testing.T) {
	w := onLoopback(t, "")
	_, err := (&rdmanet.Dialer{TCPFallback: true}).Dial(overdue{w.Client}, w.listenTCP().Addr().String())
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.True(t, os.IsTimeout(err), err)
}
