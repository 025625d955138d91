//go:build !race

// Finding a mistake takes hundreds of runs, which the race detector would make slow.

package promise

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// planted is a driver that keeps something from package ibverbs, or gets it wrong.
type planted struct {
	driver.Device
	forget     func(*quirks.Quirks)
	neverStops bool
	poll       func(wcs []verbs.WC)
}

func (p planted) Quirks() quirks.Quirks {
	q := p.Device.Quirks()
	if p.forget != nil {
		p.forget(&q)
	}
	return q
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
	change func(wcs []verbs.WC)
}

func (p plantedPoll) Poll(wcs []verbs.WC) (int, error) {
	n, err := p.Completions.Poll(wcs)
	p.change(wcs[:n])
	return n, err
}

func TestPlantedMistakesAreCaught(t *testing.T) {
	for name, c := range map[string]struct {
		quirks  quirks.Quirks
		planted planted
		want    string
	}{
		"no check for a silent failure": {
			quirks.Quirks{NoQPErrorEvent: true, FlushNeedsModifyQP: true},
			planted{forget: func(q *quirks.Quirks) { q.NoQPErrorEvent = false }}, "lost on a failed QP",
		},
		"flushing from the ledger without stopping the QP": {quirks.Quirks{}, planted{neverStops: true}, "may write"},
		"trusting a reset or a deregistration": {
			quirks.Quirks{OutlivesReset: true}, planted{forget: func(q *quirks.Quirks) { q.OutlivesReset = false }}, "a buffer changed after",
		},
		"trusting the error state to stop the peer's writes": {
			quirks.Quirks{WritesAfterError: true}, planted{forget: func(q *quirks.Quirks) { q.WritesAfterError = false }}, "landed after Drain",
		},
		"a failure passes for a success": {
			quirks.Quirks{}, planted{poll: func(wcs []verbs.WC) {
				for i := range wcs {
					if wcs[i].Status == verbs.IBV_WC_RNR_RETRY_EXC_ERR {
						wcs[i].Status, wcs[i].Opcode = verbs.IBV_WC_SUCCESS, verbs.IBV_WC_SEND
					}
				}
			}}, "never arrived",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var faults string
			for seed := uint64(0); seed < 5000 && !strings.Contains(faults, c.want); seed++ {
				synctest.Test(t, func(t *testing.T) {
					faults = strings.Join(play(t, seed, c.quirks, func(d driver.Device) driver.Device {
						p := c.planted
						p.Device = d
						return p
					}).faults, "\n")
				})
			}
			assert.Contains(t, faults, c.want)
		})
	}
}
