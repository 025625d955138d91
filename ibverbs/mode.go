package ibverbs

import (
	"cmp"
	"time"

	"github.com/genverbs/verbs/ibverbs/internal/drain"
)

// Mode is how a wait passes the time until a completion arrives.
type Mode uint8

// The modes.
const (
	// EventDriven arms the CQ and parks the goroutine. It uses no thread and no CPU meanwhile.
	EventDriven Mode = iota
	// BusyPoll polls without pause, for the lowest latency at the cost of a core.
	BusyPoll
	// Adaptive polls for a while and then parks.
	Adaptive
)

const defaultSpin = 50 * time.Microsecond

// spinTime returns how long a wait polls before it arms.
func (m Mode) spinTime(spin time.Duration) (time.Duration, error) {
	switch {
	case m > Adaptive:
		return 0, invalid("unknown mode %d", m)
	case spin < 0:
		return 0, invalid("Spin is %v", spin)
	case m == Adaptive:
		return cmp.Or(spin, defaultSpin), nil
	case m == BusyPoll:
		return drain.Forever, nil
	}
	return 0, nil
}
