package drain

// These loops are written straight on the model device, as a C program is on
// libibverbs. The first is right, and each of the others differs from it in one way.

func rightLoop(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		c.Ack(1)
		t.arm(c)
		t.drain(c)
	}
}

func noRePoll(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		c.Ack(1)
		t.drain(c)
		t.arm(c)
	}
}

func onePollPerEvent(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		c.Ack(1)
		t.arm(c)
		t.handleOne(c)
	}
}

func noFirstArm(t *thread) {
	for i := range t.world.cqs {
		t.drain(&t.world.cqs[i])
	}
	for c := range t.events {
		c.Ack(1)
		t.arm(c)
		t.drain(c)
	}
}

func ackCompletions(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		t.arm(c)
		for t.handleOne(c) {
			c.Ack(1)
		}
	}
}

func ackFirstCQ(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		t.world.cqs[0].Ack(1)
		t.arm(c)
		t.drain(c)
	}
}

func trustEvent(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		c.Ack(1)
		t.arm(c)
		_, _ = t.poll(c.index)
		t.deliver()
		t.drain(c)
	}
}

func pollOverBuffer(t *thread) {
	t.armAndDrainAll()
	for c := range t.events {
		c.Ack(1)
		_, _ = t.poll(c.index)
		t.arm(c)
		t.drain(c)
	}
}

func (t *thread) events(yield func(*modelCQ) bool) {
	for {
		t.world.note("sleeps", wholeChannel)
		t.needsEvent = true
		if t.pause(opDevice); t.world.unwinding || !yield(t.world.readEvent()) {
			return
		}
	}
}

func (t *thread) arm(c *modelCQ) {
	t.touch(c.index)
	_ = c.Arm(false)
}

func (t *thread) handleOne(c *modelCQ) bool {
	found, _ := t.poll(c.index)
	if found {
		t.deliver()
	}
	return found
}

func (t *thread) drain(c *modelCQ) {
	for t.handleOne(c) {
	}
}

func (t *thread) armAndDrainAll() {
	for i := range t.world.cqs {
		t.arm(&t.world.cqs[i])
		t.drain(&t.world.cqs[i])
	}
}

func destroyAll(t *thread) {
	t.optional = true
	t.pause(opDevice)
	for i := range t.world.cqs {
		t.world.cqs[i].destroy()
	}
}
