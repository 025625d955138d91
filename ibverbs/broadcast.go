package ibverbs

// broadcast is a condition variable that select can wait on. Its owner's lock guards it.
type broadcast struct {
	waiting chan struct{}
}

// channel returns a channel that the next notify closes.
func (b *broadcast) channel() <-chan struct{} {
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

func (b *broadcast) notify() {
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}
