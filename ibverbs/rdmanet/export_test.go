package rdmanet

import "testing"

// LimitLockedMemory has connections on the in-memory device choose their buffers
// as under that RLIMIT_MEMLOCK. It returns how much of the budget is spent.
func LimitLockedMemory(t *testing.T, bytes int64) (spent func() int64) {
	before, b := memoryBudget, &budget{limit: func() (int64, bool) { return bytes, true }}
	memoryBudget = b
	t.Cleanup(func() { memoryBudget = before })
	return func() int64 {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.spent
	}
}

// Buffers returns the size of the two buffers in locked memory.
func (c *Conn) Buffers() [2]int { return [2]int{len(c.ring), 2 * c.sendBuffer.most()} }
