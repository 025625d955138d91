package ibverbs

import (
	"flag"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

var propertySeeds = flag.Uint64("seeds", 35, "how many seeds TestEveryRequestEndsExactlyOnce plays for each set of quirks")

// everyQuirk returns each provider's quirks, an unknown one's, none, and each quirk alone.
func everyQuirk() map[string]quirks.Quirks {
	all := map[string]quirks.Quirks{"none": {}, "unknown": quirks.Of("", 65)}
	for _, name := range quirks.Providers() {
		all[name] = quirks.Of(name, 65)
	}
	for field := range reflect.TypeFor[quirks.Quirks]().Fields() {
		if field.Type.Kind() == reflect.Bool {
			var h quirks.Quirks
			reflect.ValueOf(&h).Elem().FieldByIndex(field.Index).SetBool(true)
			all[field.Name] = h
		}
	}
	return all
}

// A seed fixes the steps of each goroutine. Their interleaving is the scheduler's.
func TestEveryRequestEndsExactlyOnce(t *testing.T) {
	for name, h := range everyQuirk() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var total uint64
			for seed := range *propertySeeds {
				synctest.Test(t, func(t *testing.T) {
					faults, ended := playProperty(t, seed, h, nil)
					require.Empty(t, faults, "seed %d", seed)
					total += uint64(ended)
				})
			}
			assert.Greater(t, total, 50**propertySeeds, "too few requests ended for the test to mean much")
		})
	}
}

// planted is a driver that keeps something from this package, or gets it wrong.
type planted struct {
	driver.Device
	forget     func(*quirks.Quirks)
	neverStops bool
	poll       func(wcs []verbs.WC, n int) int
}

func (p planted) Quirks() quirks.Quirks {
	h := p.Device.Quirks()
	if p.forget != nil {
		p.forget(&h)
	}
	return h
}

func (p planted) ModifyQP(qp driver.QP, attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	if p.neverStops && (attr.QPState == verbs.IBV_QPS_RESET || attr.QPState == verbs.IBV_QPS_ERR) {
		return nil
	}
	return p.Device.ModifyQP(qp, attr, mask)
}

func (p planted) CreateCQ(config driver.CQConfig) (driver.CQ, error) {
	cq, err := p.Device.CreateCQ(config)
	if p.poll != nil {
		cq.Completions = plantedPoll{cq.Completions, p.poll}
	}
	return cq, err
}

type plantedPoll struct {
	driver.Completions
	change func(wcs []verbs.WC, n int) int
}

func (p plantedPoll) Poll(wcs []verbs.WC) (int, error) {
	n, err := p.Completions.Poll(wcs)
	return p.change(wcs, n), err
}

func TestPropertyCatchesPlantedMistakes(t *testing.T) {
	for name, c := range map[string]struct {
		quirks  quirks.Quirks
		planted planted
		want    string
	}{
		"no check for a silent failure": {
			quirks.Quirks{NoQPErrorEvent: true, FlushNeedsModifyQP: true},
			planted{forget: func(h *quirks.Quirks) { h.NoQPErrorEvent = false }}, "lost on a failed QP",
		},
		"flushing from the ledger without stopping the QP": {
			quirks.Quirks{}, planted{neverStops: true}, "may write",
		},
		"a completion is handed out twice": {
			quirks.Quirks{}, planted{poll: func(wcs []verbs.WC, n int) int {
				if n == 1 && len(wcs) > 1 {
					wcs[1], n = wcs[0], 2
				}
				return n
			}}, "doubled",
		},
		"an ID is not restored": {
			quirks.Quirks{}, planted{poll: func(wcs []verbs.WC, n int) int {
				wcs[0].WRID |= 1 << 40
				return n
			}}, "unknown",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var faults []string
			for seed := uint64(0); seed < 500 && !strings.Contains(strings.Join(faults, "\n"), c.want); seed++ {
				synctest.Test(t, func(t *testing.T) {
					faults, _ = playProperty(t, seed, c.quirks, func(d driver.Device) driver.Device {
						p := c.planted
						p.Device = d
						return p
					})
				})
			}
			assert.Contains(t, strings.Join(faults, "\n"), c.want)
		})
	}
}
