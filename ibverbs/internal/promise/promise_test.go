package promise

import (
	"flag"
	"hash/crc32"
	"reflect"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds TestEveryRequestEndsExactlyOnce plays for each set of quirks; -short plays a tenth")

// everyQuirk returns each provider's quirks, an unknown one's, none, and each quirk alone.
func everyQuirk() map[string]quirks.Quirks {
	all := map[string]quirks.Quirks{"none": {}, "unknown": quirks.Of("", 65)}
	for _, name := range quirks.Providers() {
		all[name] = quirks.Of(name, 65)
	}
	for field := range reflect.TypeFor[quirks.Quirks]().Fields() {
		if field.Type.Kind() == reflect.Bool {
			var q quirks.Quirks
			reflect.ValueOf(&q).Elem().FieldByIndex(field.Index).SetBool(true)
			all[field.Name] = q
		}
	}
	return all
}

// A seed fixes the steps of each goroutine. Their interleaving is the scheduler's.
func TestEveryRequestEndsExactlyOnce(t *testing.T) {
	each := *seeds
	if testing.Short() {
		each = max(each/10, 1)
	}
	var runs, ended, arrived atomic.Uint64
	t.Cleanup(func() {
		t.Logf("in %d runs %d requests ended, and %d messages arrived", runs.Load(), ended.Load(), arrived.Load())
		assert.Greater(t, ended.Load(), 50*runs.Load(), "too few requests ended for the test to mean much")
		assert.Greater(t, arrived.Load(), 10*runs.Load(), "too few messages arrived for the test to mean much")
	})
	for name, q := range everyQuirk() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			first := uint64(crc32.ChecksumIEEE([]byte(name))) // so that each plays other programs
			for seed := first; seed < first+each; seed++ {
				synctest.Test(t, func(t *testing.T) {
					b := play(t, seed, q, nil)
					runs.Add(1)
					ended.Add(uint64(b.ended))
					arrived.Add(uint64(b.arrived))
					require.Empty(t, b.faults, "seed %d", seed)
				})
			}
		})
	}
}
