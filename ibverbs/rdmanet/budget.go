package rdmanet

import (
	"cmp"
	"context"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

const (
	// leastBuffer is one page: a smaller buffer would lock as much.
	leastBuffer = 4 << 10
	// leastReserve is kept for connections with the least buffers. It holds 200
	// at 16 KiB, with 20 KiB each for queues, which an adapter locks too.
	leastReserve = 7 << 20

	// An adapter rounds a depth up to a power of two, and cm adds to the send
	// queue. These stay below 32 and 64.
	smallSendDepth, smallCredits = 30, 44
	fullSendDepth                = 64
)

// sizes is how large one connection's buffers and queues are.
type sizes struct {
	read, write int
	// spill is how many unread bytes may move to the heap, to make up for a
	// read buffer that the budget has shrunk.
	spill              int
	sendDepth, credits int
}

// recvDepth has room for control messages, which cost no credit. Each answers
// something that this end sent, or ends the stream, so only a few can be on their way.
func (z sizes) recvDepth() int { return z.credits + 16 }

// extra is what the buffers lock beyond the least.
func (z sizes) extra() int64 { return int64(max(z.read+z.write-2*leastBuffer, 0)) }

// budget shares RLIMIT_MEMLOCK out among connections. Part of the limit is a
// reserve for the least buffers, and each connection may take half of what is
// left of the rest. So the first are as fast as without a limit, and many fit.
type budget struct {
	limit func() (bytes int64, limited bool)

	mu    sync.Mutex
	spent int64
}

var (
	processBudget = &budget{limit: lockLimit}
	// memoryBudget is for the in-memory device, which locks nothing.
	memoryBudget = &budget{limit: func() (int64, bool) { return 0, false }}
)

func budgetOf(ctx context.Context) *budget {
	if driver.HostOf(ctx) != nil {
		return memoryBudget
	}
	return processBudget
}

// take chooses what s leaves open. The caller must call release, once.
func (b *budget) take(s settings) (z sizes, release func()) {
	limit, limited := b.limit()
	b.mu.Lock()
	defer b.mu.Unlock()
	share := (limit - max(leastReserve, limit/2) - b.spent) / 2
	z = s.sizes(defaultBuffer)
	for size := defaultBuffer / 2; limited && z.extra() > share && size >= leastBuffer; size /= 2 {
		z = s.sizes(size)
	}
	b.spent += z.extra()
	return z, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.spent -= z.extra()
	}
}

// sizes has buffers of the given size, where the user set none.
func (s settings) sizes(buffer int) sizes {
	// Both are used in halves.
	z := sizes{read: cmp.Or(s.readBuffer, buffer) &^ 1, write: cmp.Or(s.writeBuffer, buffer) &^ 1, sendDepth: fullSendDepth, credits: rsocket.Credits}
	if buffer < defaultBuffer {
		z.sendDepth, z.credits = smallSendDepth, smallCredits
		if s.readBuffer == 0 {
			z.spill = defaultBuffer
		}
	}
	return z
}
