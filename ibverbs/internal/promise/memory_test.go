package promise

import (
	"errors"
	"slices"

	"github.com/genverbs/verbs/ibverbs"
)

const (
	slotSize = 64
	// slots is more than an end can use, so that no two requests share one.
	slots = steps * longestList
)

// memory is an end's regions. All but the pool are Go's own, which may be looked at after Close.
type memory struct {
	region *ibverbs.MR
	used   int
	// inRegion has the requests whose buffers it holds.
	inRegion []*request
	// inbox is for the peer's writes, and its first slot for the peer's reads.
	inbox   *ibverbs.MR
	targets int
	pool    *ibverbs.Pool
}

func (e *end) openMemory() (err error) {
	inbox := make([]byte, (1+slots)*slotSize)
	copy(inbox, readable)
	if e.inbox, err = e.side.pd.Register(inbox, ibverbs.RemoteRead|ibverbs.RemoteWrite); err != nil {
		return err
	}
	e.pool, err = e.side.pd.CreatePool(2, stampSize, 0)
	return errors.Join(err, e.openRegion())
}

func (e *end) openRegion() error {
	region, err := e.side.pd.Register(make([]byte, slots*slotSize), ibverbs.LocalWrite)
	if err == nil {
		e.region, e.inRegion = region, nil
	}
	return err
}

// closeRegion closes the region under whatever is in flight, and goes on in a new one.
func (e *end) closeRegion() {
	old, requests := e.region, slices.Clone(e.inRegion)
	if e.openRegion() != nil {
		return
	}
	if err := old.Close(); err != nil {
		e.fail("closing a region: %v", err)
	}
	e.release("its region's Close", func() []*request { return requests })
}

// place gives a request a buffer of its own.
func (e *end) place(r *request, size int) ibverbs.Buffer {
	buffer := e.region.Slice(e.used*slotSize, e.used*slotSize+size)
	e.used++
	r.buffer, e.inRegion = buffer.Bytes(), append(e.inRegion, r)
	return buffer
}

// target gives a write a place of its own at the peer.
func (e *end) target(r *request) ibverbs.Remote {
	e.targets++
	buffer := e.peer.inbox.Slice(e.targets*slotSize, (e.targets+1)*slotSize)
	r.target = buffer.Bytes()
	return buffer.Remote()
}
