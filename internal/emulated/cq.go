package emulated

import (
	"structs"
	"testing"
	"unsafe"

	"github.com/genverbs/verbs"
)

// EdgeTriggered keeps [MLX5] from raising an event when a CQ is armed that has
// entries already, until the test ends. The verbs allow either.
func EdgeTriggered(tb testing.TB) { turnOn(tb, "emulated_edge_triggered") }

// CQ steers one completion queue of [MLX5].
type CQ struct {
	tb     testing.TB
	number uintptr
}

// NewestCQ returns the CQ that was created last. It needs no raw handle, since
// taking one changes how package ibverbs calls the device.
func NewestCQ(tb testing.TB) CQ {
	return CQ{tb, uintptr(uint32(call(library.Symbol("emulated_newest_cq"))))}
}

// CQState is struct cq_state.
type CQState struct {
	_      structs.HostLayout
	Handle *verbs.CQ
	// Armed is 1 if any completion would raise an event.
	Armed, Vector, ModerationCount, ModerationPeriod, EventsRead int64
}

const (
	look = iota
	spuriousEvent
	overrun
)

func (c CQ) order(order uintptr) (state CQState) {
	c.tb.Helper()
	if uint8(call(library.Symbol("emulated_cq"), c.number, order, uintptr(unsafe.Pointer(&state)))) == 0 {
		c.tb.Fatalf("the emulated adapter has no CQ %d", c.number)
	}
	return state
}

// State returns the CQ's state.
func (c CQ) State() CQState { return c.order(look) }

// SpuriousEvent raises an event with no completion, which disarms the CQ.
func (c CQ) SpuriousEvent() { c.order(spuriousEvent) }

// Overrun raises IBV_EVENT_CQ_ERR and drops every later completion, as one too many does.
func (c CQ) Overrun() { c.order(overrun) }
