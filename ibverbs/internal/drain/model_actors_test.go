package drain

import (
	"context"
	"errors"
)

// These are the threads' bodies. They use the package as ibverbs does, and
// keep whatever they remember across a pause in threadState.

var (
	errClosed = errors.New("closed")
	errFailed = errors.New("failed")
)

func waitRepeatedly(t *thread) {
	w, ctx := t.world, &modelContext{context.Background(), t}
	for ; t.calls < t.wants.calls && !w.unwinding; t.calls++ {
		t.optional = true
		var err error
		if t.wants.cq == wholeChannel {
			err = w.channel.Wait(ctx, 0, t.poll)
		} else if q := w.cqs[t.wants.cq].queue; t.wants.request != 0 && w.await != nil {
			err = w.await(q, ctx, 0, &t.topic, cqLock{t}, t.pollForRequest)
		} else if t.wants.request != 0 {
			err = q.Await(ctx, 0, &t.topic, cqLock{t}, t.pollForRequest)
		} else {
			err = q.Wait(ctx, 0, t.poll)
		}
		t.waiter = nil
		if err == nil {
			if t.deliver(); t.wants.request != 0 {
				return
			}
			continue
		}
		t.checkError(err)
		if err != context.Canceled {
			return
		}
		t.cancelled = false // the next wait has a new context
	}
}

// poll moves one completion into the thread's buffer.
func (t *thread) poll(cq int) (bool, error) {
	w, c := t.world, &t.world.cqs[cq]
	t.touch(cq)
	if t.undelivered() {
		w.report(dropped) // a second poll overwrites the buffer, or its count
	}
	if w.unwinding || c.destroyed && t.wants != nil && t.wants.cq == cq {
		return false, errClosed
	}
	entry, found := c.takeUnclaimed()
	if !found {
		w.note("finds nothing in", cq)
		return false, nil
	}
	w.note("takes a completion of", cq)
	t.buffer = entry
	return true, nil
}

// pollForRequest takes one completion a step, until its own has come or the CQ is empty.
func (t *thread) pollForRequest(cq int) (bool, error) {
	w, c := t.world, &t.world.cqs[cq]
	for {
		t.touch(cq)
		switch {
		case w.unwinding || c.destroyed:
			return false, errClosed
		case c.routed&t.wants.request == 0 && !c.route():
			w.note("finds nothing in", cq)
			return false, nil
		case c.routed&t.wants.request != 0:
			w.note("finds its request done in", cq)
			t.buffer = completion{uint8(cq), t.wants.request}
			return true, nil
		}
	}
}

// touch pauses before a call on a CQ.
func (t *thread) touch(cq int) {
	t.cq = cq
	t.pause(opDevice)
	t.cq = 0
}

func readStats(t *thread) {
	t.optional = true
	t.world.cqs[0].queue.Stats()
}

func takeAndPutBack(t *thread) {
	c := &t.world.cqs[0]
	t.optional = true
	if found, _ := t.poll(0); !found {
		return
	}
	t.touch(0)
	t.world.note("puts a completion back in", 0)
	if !c.destroyed {
		c.ready |= t.buffer.bit
	}
	t.buffer = completion{}
	c.queue.Wake()
}

func addLast(t *thread) {
	t.optional = true
	t.world.add(len(t.world.cqs) - 1)
	t.world.note("adds", len(t.world.cqs)-1)
}

func growFirst(t *thread) {
	c := &t.world.cqs[0]
	t.optional = true
	t.touch(0)
	t.world.note("adds an unarmed part to", 0)
	c.armed = unarmed
	c.queue.Rearm()
}

func failChannel(t *thread) {
	t.optional = true
	t.world.channel.Fail(errFailed)
	t.world.note("fails the channel", wholeChannel)
}

func closeAll(t *thread) {
	w := t.world
	for i := range w.cqs {
		c := &w.cqs[i]
		if c.queue == nil {
			continue
		}
		t.cq, t.optional = i, true
		_ = c.queue.Detach(func() error {
			w.closing = true
			t.pause(opDevice) // those whom Detach woke may poll first
			c.destroy()
			return nil
		})
		c.queue.Remove()
	}
	t.optional = true
	w.channel.Fail(errClosed)
	w.note("closes the channel", wholeChannel)
}
