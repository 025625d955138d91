package ibverbs

import (
	"context"
	"errors"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
)

func init() {
	hook.Set(&hook.Core[Device, QP, Option]{
		Open: openOn, Borrow: borrowDevice, Return: returnDevice, Remove: removeDevice, Timing: timing,
		Connected: func(qp *QP) { qp.state.advance(phaseReady) },
		Abort:     (*QP).abort,
		Presume:   func(qp *QP, cause error) { qp.state.presume(cause) },
		ProtectCQ: func(qp *QP) { qp.sendCQ.node.ifOpen(qp.sendCQ.protect) },

		RefuseReads:  func(qp *QP) { qp.noReads.Store(true) },
		ReserveProbe: (*QP).reserveProbe,
		Probe:        (*QP).probe,
	})
}

func borrowDevice(opened driver.Device) (*Device, error) {
	found, _ := contexts.Load(opened.Context())
	if adopted, ok := found.(*Device); ok {
		return adopted, nil
	}
	d, err := newDevice(opened, false, nil)
	if err == nil {
		d.borrowed = true
	}
	return d, err
}

func returnDevice(d *Device, retry func()) (returned bool, err error) {
	if !d.borrowed { // it is the user's to close
		return true, nil
	}
	return d.node.CloseOrNotify(retry)
}

func removeDevice(ctx context.Context, d *Device, cause error) error {
	d.refusePosts(d.failed(cause))
	var flushing sync.WaitGroup
	for _, qp := range values(d, d.qps) {
		// A QP that cannot be flushed is destroyed all the same, and its waiters are told why.
		flushing.Go(func() { _ = qp.flush(ctx, d.failed(cause)) })
	}
	flushing.Wait()

	d.fail(cause)
	if err := d.node.Evict(); err != nil {
		return errors.Join(d.Err(), err)
	}
	return nil
}
