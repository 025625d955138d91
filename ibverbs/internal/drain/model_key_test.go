package drain

// key is a whole state, not a hash of one, so two states never collide. A
// thread's call stack and its waiter stand for its local variables.
type key []byte

func (k key) flags(flags ...bool) key {
	var b byte
	for i, set := range flags {
		if set {
			b |= 1 << i
		}
	}
	return append(k, b)
}

func (w *world) key(k key) key {
	k = append(k, byte(w.completions), byte(w.spurious), byte(w.cancels), byte(len(w.events)))
	k = append(k, w.events...).flags(w.closing, w.interrupted, len(w.channel.vacancy) > 0)
	for _, t := range w.threads {
		k = append(k, byte(t.op), byte(t.site), byte(t.cq), byte(t.calls), t.buffer.cq, t.buffer.bit, byte(t.missed))
		k = k.flags(t.optional, t.needsEvent, t.cancelled, w.holder == t, t.waiter != nil, len(t.topic.alarms) > 0)
		if t.waiter != nil {
			k = k.waiter(t.waiter)
		}
	}
	for i := range w.cqs {
		c := &w.cqs[i]
		k = append(k, c.produced, c.ready, c.solicited, c.delivered, c.routed, c.buffered, byte(c.armed), c.read, c.acked)
		k = k.flags(c.destroyed, c.queue != nil)
		if q := c.queue; q != nil {
			k = append(k, byte(q.armed), byte(q.changes), byte(q.stats.Events-q.stats.Acked), name(q.prev), name(q.next))
			k = k.flags(q.listed, q.detached, q.removed).enlisted(w, q.waiters).enlisted(w, q.awaiters)
		}
	}
	c := w.channel
	k = append(k, byte(c.cursor), name(c.unsettled.first), byte(len(c.members)), byte(c.removed), byte(len(c.spare)))
	for _, q := range c.members {
		k = append(k, name(q))
	}
	for _, spare := range c.spare {
		k = k.waiter(spare)
	}
	return k.flags(c.failure != nil, c.failure == errClosed).enlisted(w, c.waiters)
}

func (k key) waiter(w *waiter[int]) key {
	return append(k, name(w.queue), byte(w.changes)).flags(len(w.token) > 0, w.reading.Load(), w.follows, w.failure != nil, w.failure == errClosed)
}

func (k key) enlisted(w *world, waiters []*waiter[int]) key {
	k = append(k, byte(len(waiters)))
	for _, waiter := range waiters {
		k = append(k, byte(w.ownerOf(waiter)))
	}
	return k
}

func name(q *Queue[int]) byte {
	if q == nil {
		return 0
	}
	return byte(q.owner + 1)
}
