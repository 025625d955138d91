// Package hook gives ibverbs/cm the parts of ibverbs that users have no use for.
package hook

import (
	"context"
	"time"

	"github.com/genverbs/verbs"
)

// Devices manages contexts that another library owns. D is ibverbs.Device,
// which cannot be named here without an import cycle.
type Devices[D any] struct {
	// Borrow returns the device for a context, the same one for as long as it
	// is open. The device keeps the direct path, reads the context's
	// asynchronous events, and never closes the context.
	Borrow func(*verbs.Context) (*D, error)
	// Return undoes one Borrow. The last one closes the device and all that
	// was made from it. The context must stay open until then.
	Return func(*D) error
	// Remove is for a device that is going away. It drains every QP for as
	// long as ctx allows, destroys all that was made from the device, and
	// stops using the context, which the caller may then close. Waiters get
	// the remaining completions and then an error that matches both cause and
	// ibverbs.ErrDeviceFailed. Memory keeps its contents until its region, its
	// PD or the device is closed, as the last Return does.
	Remove func(ctx context.Context, device *D, cause error) error
	// Timing checks the fields of ibverbs.ConnectConfig that have these names,
	// and returns them as the attributes of a QP.
	Timing func(timeout time.Duration, retries, rnrRetries int, rnrDelay time.Duration) (verbs.QPAttr, error)
}

var devices any

// Set is called once, by ibverbs.
func Set[D any](d *Devices[D]) { devices = d }

// Get returns what ibverbs set: hook.Get[ibverbs.Device]().
func Get[D any]() *Devices[D] {
	d, _ := devices.(*Devices[D])
	return d
}
