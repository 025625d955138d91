package rdmanet

import (
	"cmp"
	"fmt"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

const (
	defaultBuffer    = 128 << 10
	minBuffer        = 1 << 10
	maxBuffer        = 1 << 29 // a message cannot announce more
	defaultKeepAlive = 15 * time.Second
	// spin is how long a blocked call polls before it parks: less than a wake-up
	// costs, and enough for a prompt peer's answer. librdmacm polls too, for 10 µs.
	spin = 20 * time.Microsecond
)

// settings is what a Dialer and a ListenConfig have in common, as the user gave it.
type settings struct {
	readBuffer, writeBuffer int
	keepAlive, ackTimeout   time.Duration
	retries                 int
}

// check leaves the timers to cm.
func (s settings) check() error {
	return cmp.Or(checkBuffer("ReadBuffer", s.readBuffer), checkBuffer("WriteBuffer", s.writeBuffer))
}

func checkBuffer(name string, size int) error {
	if size != 0 && (size < minBuffer || size > maxBuffer) {
		return fmt.Errorf("%w: %s is %d, and must be from %d to %d", ibverbs.ErrInvalid, name, size, minBuffer, maxBuffer)
	}
	return nil
}

func (s settings) link(z sizes) cm.Config {
	return cm.Config{
		QP:        ibverbs.QPConfig{SendDepth: z.sendDepth, RecvDepth: z.recvDepth()},
		CQ:        ibverbs.CQConfig{Mode: ibverbs.Adaptive, Spin: spin},
		KeepAlive: max(cmp.Or(s.keepAlive, defaultKeepAlive), 0),
		Timeout:   s.ackTimeout,
		Retries:   s.retries,
	}
}
