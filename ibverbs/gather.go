package ibverbs

import (
	"fmt"

	"github.com/genverbs/verbs"
)

// longestBuffer is what a scatter entry can express on every device.
const longestBuffer = 1<<31 - 1

func (b *Buffer) describe(sge *verbs.SGE) {
	sge.Addr, sge.Length, sge.LKey = b.addr(), uint32(b.length), b.mr.lkey
}

// gather checks a request's buffers and describes them in sges. It leaves out
// the empty ones, as some devices take a length of 0 for 2 GiB.
func (q *workQueue) gather(sges []verbs.SGE, first *Buffer, more []Buffer, need Access) (n int32, length uint64, err error) {
	for i := -1; i < len(more); i++ {
		b := first
		if i >= 0 {
			b = &more[i]
		}
		switch err := b.check(q.pd, need); {
		case err != nil:
			return 0, 0, err
		case b.length == 0:
			continue
		case b.length > longestBuffer:
			return 0, 0, invalid("a buffer has %d bytes, and the most is %d", b.length, longestBuffer)
		case int(n) == q.sges:
			return 0, 0, invalid("it has more buffers than the %d that the queue takes", q.sges)
		}
		b.describe(&sges[n])
		n, length = n+1, length+uint64(b.length)
	}
	if n > 0 {
		return n, length, nil
	}
	// Some providers read the first entry whatever the count.
	sges[0] = verbs.SGE{}
	if empty := q.pd.empty.Load(); need != 0 && empty != nil {
		sges[0], n = *empty, 1
	}
	return n, 0, nil
}

// registerEmpty gives the PD a valid entry of no bytes, on a device that needs one. The PD is held.
func (pd *PD) registerEmpty() error {
	if !pd.node.device.quirks.NeedsRecvSGE || pd.empty.Load() != nil {
		return nil
	}
	mr, err := pd.register(make([]byte, cacheLine), LocalWrite, true, nil)
	if err == nil {
		pd.empty.Store(&verbs.SGE{Addr: mr.addr, LKey: mr.lkey})
	}
	return err
}

func badID(id uint64) error { return invalid("ID %#x is above MaxID", id) }

// inRequest says which request of a chain err is about.
func inRequest(i int, id uint64, err error) error {
	return fmt.Errorf("request %d at index %d: %w", id, i, err)
}
