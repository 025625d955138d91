package fakeverbs

import (
	"unsafe"

	"github.com/genverbs/verbs"
)

// QP steers one queue pair. Its counters outlive it.
type QP struct {
	device *Device
	handle uintptr
}

// QP returns the live QP with a number.
func (d *Device) QP(number uint32) QP {
	d.tb.Helper()
	handle := call("fake_qp", d.handle, uintptr(number))
	if handle == 0 {
		d.tb.Fatalf("%s has no QP %#x", d.Name, number)
	}
	return QP{d, handle}
}

// QPStats is the state of a QP, struct qp_stats.
type QPStats struct {
	SendsPosted, SendsSignaled int64
	// Posted and not yet run.
	SendsPending, ReceivesPending int64
	// Groups counts the multicast groups it is attached to.
	Groups int64
}

// Stats returns the QP's state.
func (q QP) Stats() (stats QPStats) {
	call("fake_qp_stats", q.handle, uintptr(unsafe.Pointer(&stats)))
	return stats
}

// Attr returns the attributes that the QP was given.
func (q QP) Attr() (attr verbs.QPAttr) {
	call("fake_qp_attr", q.handle, uintptr(unsafe.Pointer(&attr)))
	return attr
}

// FailNext completes the next send with a status, which fails the QP.
func (q QP) FailNext(status verbs.WCStatus) { call("fake_qp_fail_next", q.handle, uintptr(status)) }

// Limit makes the work queues full earlier than their reported depths.
func (q QP) Limit(sends, receives uint32) {
	must(q.device.tb, call("fake_qp_limit", q.handle, uintptr(sends), uintptr(receives)), "the limit exceeds the QP's depth")
}

// Raise queues asynchronous events about the QP, all at once.
func (q QP) Raise(events ...verbs.EventType) { q.device.raise(q.handle, 0, events) }
