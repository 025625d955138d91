package ibverbs

import (
	"cmp"
	"context"
	"math"
	"sync"

	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// cacheLine keeps one buffer's traffic out of its neighbours' lines.
const cacheLine = 64

// slab is a region cut into equal buffers.
type slab struct {
	mr           *MR
	size, stride int
}

func newSlab(count, size int) (slab, error) {
	if count <= 0 || size <= 0 || size > math.MaxInt/2/count-cacheLine {
		return slab{}, invalid("there cannot be %d buffers of %d bytes", count, size)
	}
	return slab{size: size, stride: (size + cacheLine - 1) / cacheLine * cacheLine}, nil
}

func (s slab) buffer(i int) Buffer { return Buffer{mr: s.mr, offset: i * s.stride, length: s.size} }

// Pool lends out equal buffers of one region, since registering is slow.
type Pool struct {
	node node
	slab slab

	// mu is taken last.
	mu   sync.Mutex
	free []int // the latest returned is last, and likeliest to be in the cache
	// loans has each buffer's Buffer.loan while it is lent, and otherwise 0.
	loans []uint64
	lent  uint32 // counts the loans
	// inFlight counts the buffers that were put back while a request had them.
	inFlight int
	closed   bool
	returned broadcast
	waiting  int // calls of Get
}

// CreatePool allocates count buffers of size bytes, as [PD.Alloc] does.
func (pd *PD) CreatePool(count, size int, access Access) (*Pool, error) {
	p, err := use(pd, func() (*Pool, error) {
		slab, err := newSlab(count, size)
		if err = cmp.Or(err, inRange("the count", count, 0)); err != nil {
			return nil, err
		}
		if slab.mr, err = pd.alloc(count*slab.stride, access); err != nil {
			return nil, err
		}
		slab.mr.loans = make([]queue.Loan, count)
		p := &Pool{slab: slab, free: make([]int, count), loans: make([]uint64, count)}
		for i := range p.free {
			p.free[i] = count - 1 - i
		}
		p.node.link(lifetime.Spec{Rank: rankHelper, Release: p.release}, slab.mr)
		register(pd.node.device, pd.node.device.pools, slab.mr, p)
		return p, nil
	})
	return p, during("create pool", err)
}

// Get takes a buffer, waiting for one to be put back if need be. It holds
// whatever its last user left in it. If a [SendWindow]'s unsignalled requests
// have buffers that were put back, it ends them as [SendWindow.Sync] does.
func (p *Pool) Get(ctx context.Context) (Buffer, error) {
	if err := made(p); err != nil {
		return Buffer{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.free) == 0 && !p.closed {
		if err := p.waitForPut(ctx); err != nil {
			return Buffer{}, err
		}
	}
	if p.closed {
		return Buffer{}, ErrClosed
	}
	return p.lend(), nil
}

// waitForPut lets go of the lock meanwhile. It polls for the buffers that are
// in flight, since whoever put them back may never do so.
func (p *Pool) waitForPut(ctx context.Context) error {
	if ctx == nil {
		return errNoContext
	}
	returned, inFlight := p.returned.channel(), p.inFlight > 0
	p.waiting++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		p.waiting--
	}()
	if inFlight {
		polling, stop := context.WithCancel(ctx)
		defer stop()
		cqs, windows := p.users()
		for _, q := range windows {
			go q.awaitIdleRun(polling, returned)
		}
		for cq := range cqs {
			// The CQ's failure ends its requests too.
			go func() { _ = cq.await(polling, new(queue.Signal), func() (bool, error) { return false, nil }) }()
		}
	}
	select {
	case <-returned:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// users returns the CQs in which a request that has one of the buffers may
// complete, and the queues on which a window may have left one unsignalled.
func (p *Pool) users() (cqs map[*CQ]struct{}, windows []*sendQueue) {
	cqs = map[*CQ]struct{}{}
	for _, qp := range p.slab.mr.pd.users() {
		if qp.send.Lends() {
			if cqs[qp.SendCQ()] = struct{}{}; qp.send.paced.Load() {
				windows = append(windows, &qp.send)
			}
		}
		if qp.receives().Lends() {
			cqs[qp.RecvCQ()] = struct{}{}
		}
	}
	return cqs, windows
}

// TryGet takes a buffer, or reports false if there is none.
func (p *Pool) TryGet() (Buffer, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 && p.inFlight > 0 {
		p.mu.Unlock()
		cqs, windows := p.users()
		for _, q := range windows {
			q.endIdleRun()
		}
		for cq := range cqs {
			cq.bufferAll()
		}
		p.mu.Lock()
	}
	if len(p.free) == 0 || p.closed {
		return Buffer{}, false
	}
	return p.lend(), true
}

func (p *Pool) lend() Buffer {
	last := len(p.free) - 1
	i := p.free[last]
	p.lent = max(p.lent+1, 1)
	p.free, p.loans[i] = p.free[:last], uint64(p.lent)<<32|uint64(i)
	b := p.slab.buffer(i)
	b.loan = p.loans[i]
	return b
}

// Put returns a buffer, given as any slice of it. If a request still has it,
// it is lent again only once that has ended, which for a plain [Unsignaled]
// send takes a later signalled one.
func (p *Pool) Put(b Buffer) error {
	if err := made(p); err != nil {
		return err
	}
	inFlight, err := p.takeBack(b)
	if inFlight {
		b.use().Loan.WhenIdle(func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.free, p.inFlight = append(p.free, int(uint32(b.loan))), p.inFlight-1
			p.returned.notify()
		})
	}
	return err
}

func (p *Pool) takeBack(b Buffer) (inFlight bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := int(uint32(b.loan))
	switch {
	case p.closed:
		return false, ErrClosed
	case b.mr != p.slab.mr || b.loan == 0:
		return false, invalid("the buffer is not from this pool")
	case p.loans[i] != b.loan:
		return false, invalid("the buffer was already put back")
	}
	if p.loans[i], inFlight = 0, b.use().Loan.InUse(); inFlight {
		p.inFlight++
	} else {
		p.free = append(p.free, i)
	}
	p.returned.notify() // a Get that waits may have to poll
	return inFlight, nil
}

// MR returns the region that holds the buffers. Closing it closes the pool.
func (p *Pool) MR() *MR { return p.slab.mr }

// Close closes the pool and its region, lent buffers included.
func (p *Pool) Close() error {
	if err := made(p); err != nil {
		return err
	}
	return p.slab.mr.Close()
}

func (p *Pool) release() {
	unregister(p.node.device, p.node.device.pools, p.slab.mr)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.returned.notify()
}
