package fakeverbs

import (
	"unsafe"

	"github.com/genverbs/verbs"
)

// CQ steers one completion queue. Its counters outlive it.
type CQ struct {
	device *Device
	handle uintptr
}

// NewestCQ returns the CQ that was created last. It needs no raw handle, since
// taking one changes how a wrapper calls the device.
func (d *Device) NewestCQ() CQ {
	d.tb.Helper()
	handle := call("fake_newest_cq", d.handle)
	if handle == 0 {
		d.tb.Fatalf("%s has no CQ", d.Name)
	}
	return CQ{d, handle}
}

// Arming is what a CQ will raise an event for.
type Arming int64

// The armings.
const (
	Unarmed Arming = iota
	ArmedSolicited
	ArmedAny
)

// CQStats is the state of a CQ, struct cq_stats.
type CQStats struct {
	Armed Arming
	// Completions.
	Waiting, Added, Polled int64
	// Events.
	Raised, Read, Acked int64
	// Settings.
	Vector, ModerationCount, ModerationPeriod int64
}

// Stats returns the CQ's state.
func (c CQ) Stats() (stats CQStats) {
	call("fake_cq_stats", c.handle, uintptr(unsafe.Pointer(&stats)))
	return stats
}

// Complete adds completions that no request caused, all at once.
func (c CQ) Complete(wcs ...verbs.WC) {
	must(c.device.tb, call("fake_cq_complete", c.handle, uintptr(unsafe.Pointer(unsafe.SliceData(wcs))), uintptr(len(wcs))),
		"the CQ is destroyed")
}

// SpuriousEvent raises an event with no completion, which disarms the CQ.
func (c CQ) SpuriousEvent() {
	must(c.device.tb, call("fake_cq_event", c.handle), "the CQ is destroyed")
}

// Overrun raises IBV_EVENT_CQ_ERR and drops every later completion, as one
// completion too many does.
func (c CQ) Overrun() {
	must(c.device.tb, call("fake_cq_overrun", c.handle), "the CQ is destroyed")
}

// Moment is a point within a verb.
type Moment uint32

// The moments.
const (
	BeforeArm      Moment = iota // arming was called and has not taken effect
	AfterArm                     // it has, and the call has not returned
	AfterEmptyPoll               // a poll found nothing and has not returned
	AfterEvent                   // an event was read and the call has not returned
)

func (m Moment) String() string {
	return [...]string{"before arm", "after arm", "after empty poll", "after event"}[m]
}

// StepAt runs n held sends when the CQ next reaches a moment.
func (c CQ) StepAt(moment Moment, n int) {
	call("fake_cq_schedule", c.handle, uintptr(moment), uintptr(n))
}
