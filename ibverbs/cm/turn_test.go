package cm

import (
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func TestAddressesAreTriedInTurn(t *testing.T) {
	type answer struct {
		after time.Duration
		err   error
	}
	silent, explained := answer{after: time.Hour}, &RejectError{Code: driver.RejectedByPeer, Reason: []byte("no")}
	for name, test := range map[string]struct {
		answers []answer
		want    answer
	}{
		"the first is silent":          {[]answer{silent, {}}, answer{after: 10 * time.Second}},
		"all are silent":               {[]answer{silent, silent, silent}, answer{20 * time.Second, context.DeadlineExceeded}},
		"the only one is slow":         {[]answer{{after: 19 * time.Second}}, answer{after: 19 * time.Second}},
		"the only listener is slow":    {[]answer{{after: 15 * time.Second}, {err: ErrRefused}}, answer{after: 15 * time.Second}},
		"the first has another's port": {[]answer{{err: &RejectError{Code: driver.RejectedByPeer, Reason: make([]byte, maxRejectData)}}, {}}, answer{}},
		"the first gives a reason":     {[]answer{{err: explained}, {}}, answer{err: explained}},
		"the first's own time is up":   {[]answer{{err: context.DeadlineExceeded}, {}}, answer{err: context.DeadlineExceeded}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			var remotes []netip.AddrPort
			for i := range test.answers {
				remotes = append(remotes, netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(i)))
			}
			start := time.Now()
			_, err := inTurn(ctx, remotes, func(ctx context.Context, remote netip.AddrPort) (*Conn, error) {
				a := test.answers[remote.Port()]
				select {
				case <-time.After(time.Until(start.Add(a.after))):
					return nil, a.err
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			})
			assert.Equal(t, test.want, answer{time.Since(start), errors.Unwrap(err)}, name)
		})
	}
}
