package ibverbs

import (
	"context"
	"errors"
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
)

func init() {
	hook.Set(&hook.Devices[Device]{Borrow: borrowDevice, Return: returnDevice, Remove: removeDevice, Timing: timing})
}

var borrowing sync.Mutex

func borrowDevice(raw *verbs.Context) (*Device, error) {
	borrowing.Lock()
	defer borrowing.Unlock()
	found, _ := contexts.Load(raw)
	d, known := found.(*Device)
	if !known {
		var err error
		if d, err = newDevice(raw, false, nil); err != nil {
			return nil, err
		}
	}
	d.borrows++
	return d, nil
}

func returnDevice(d *Device) error {
	borrowing.Lock()
	defer borrowing.Unlock()
	if d.borrows--; d.borrows > 0 {
		return nil
	}
	return d.Close()
}

func removeDevice(ctx context.Context, d *Device, cause error) error {
	var flushing sync.WaitGroup
	for _, qp := range values(d, d.qps) {
		// A request posted behind the flush would never complete.
		qp.send.stop(d.failed(cause))
		qp.recv.stop(d.failed(cause))
		// A QP that cannot be flushed is destroyed all the same, and its waiters are told why.
		flushing.Go(func() { _ = qp.flush(ctx) })
	}
	flushing.Wait()

	d.life.Lock()
	defer d.life.Unlock()
	d.fail(cause)
	if err := d.node.evict(); err != nil {
		return errors.Join(d.Err(), err)
	}
	return nil
}
