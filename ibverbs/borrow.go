package ibverbs

import (
	"context"
	"errors"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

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
