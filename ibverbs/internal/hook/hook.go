// Package hook gives ibverbs/cm and ibverbs/ibverbstest the parts of ibverbs
// that users have no use for.
package hook

import (
	"context"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// Core is what ibverbs offers. D, Q and O are ibverbs.Device, ibverbs.QP and
// ibverbs.Option, which cannot be named here without an import cycle.
type Core[D, Q, O any] struct {
	// Open is ibverbs.Open on another host.
	Open func(host driver.Host, name string, options ...O) (*D, error)
	// Borrow returns the device for a context that another library owns, the
	// same one for as long as it is open. The device keeps the direct path,
	// reads the context's asynchronous events, and never closes the context.
	Borrow func(driver.Device) (*D, error)
	// Return undoes Borrow, unless the user has objects on the device. It then
	// has retry called once they are closed. The context must stay open meanwhile.
	Return func(device *D, retry func()) (returned bool, err error)
	// Remove is for a device that is going away. It drains every QP for as
	// long as ctx allows, destroys all that was made from the device, and
	// stops using the context, which the caller may then close. Waiters get
	// the remaining completions and then an error that matches both cause and
	// ibverbs.ErrDeviceFailed. Memory keeps its contents until its region, its
	// PD or the device is closed.
	Remove func(ctx context.Context, device *D, cause error) error
	// Timing checks the fields of ibverbs.ConnectConfig that have these names,
	// and returns them as the attributes of a QP.
	Timing func(timeout time.Duration, retries, rnrRetries int, rnrDelay time.Duration) (verbs.QPAttr, error)

	// Connected tells a QP that the kernel has made it ready to send.
	Connected func(*Q)
	// Abort is QP.Abort with a cause for QP.Err, unless it has one.
	Abort func(qp *Q, cause error) error
	// OnDone calls f once, when QP.Done is closed. f may be called with any lock held, and must not block.
	OnDone func(qp *Q, f func())
	// Presume sets the cause to give if the QP is flushed and nothing says why.
	Presume func(qp *Q, cause error)
	// ProtectCQ treats the QP's send CQ as one of the default size, which cannot overrun.
	ProtectCQ func(*Q)
	// RefuseReads tells a QP that its peer serves no reads or atomics.
	RefuseReads func(*Q)
	// NameSilence gives a new QP the cause to report when a request's resends have run out.
	NameSilence func(qp *Q, silence error)
	// ReserveProbe takes one send slot of a new QP for Probe.
	ReserveProbe func(*Q)
	// Probe posts an empty write or read whose completion nobody sees. It
	// returns nil if the QP does not take it.
	Probe func(qp *Q, read bool) Probe
}

// Probe reports, without waiting, whether its request is outstanding, and how
// many are before it.
type Probe func() (ahead int, outstanding bool)

var core any

// Set is called once, by ibverbs.
func Set[D, Q, O any](c *Core[D, Q, O]) { core = c }

// Get returns what ibverbs set: hook.Get[ibverbs.Device, ibverbs.QP, ibverbs.Option]().
func Get[D, Q, O any]() *Core[D, Q, O] {
	c, _ := core.(*Core[D, Q, O])
	return c
}
