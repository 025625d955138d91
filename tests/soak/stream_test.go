//go:build linux

package soak

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// end is one QP of a stream. Its requests are numbered from 0, and a message
// holds its number, so the next completion and its contents are always known.
type end struct {
	qp    *ibverbs.QP
	slots []ibverbs.Buffer
	// posted and ended count requests. The first succeeded of them did, and no later one.
	posted, ended, succeeded uint64
	buf                      []ibverbs.Completion
}

// stream sends bursts one way. Nothing follows a burst until all of it has
// ended, so no later traffic can make good a lost completion or wake-up.
type stream struct {
	sender, receiver end
	sends            []ibverbs.Send
	recvs            []ibverbs.Recv
	random           *rand.Rand
}

func newStream(sender, receiver *ibverbs.QP, longest int, random *rand.Rand) (*stream, error) {
	s := &stream{sender: end{qp: sender}, receiver: end{qp: receiver}, random: random}
	s.sends, s.recvs = make([]ibverbs.Send, longest), make([]ibverbs.Recv, longest)
	for _, e := range []*end{&s.sender, &s.receiver} {
		mr, err := e.qp.PD().Alloc(8*longest, ibverbs.LocalWrite)
		if err != nil {
			return nil, err
		}
		for i := range longest {
			e.slots = append(e.slots, mr.Slice(8*i, 8*i+8))
		}
		e.buf = make([]ibverbs.Completion, 64)
	}
	return s, nil
}

func (e *end) slot(id uint64) ibverbs.Buffer { return e.slots[id%uint64(len(e.slots))] }

func (s *stream) completions() uint64 { return s.sender.ended + s.receiver.ended }

// post starts a burst. Short ones are as common as long ones.
func (s *stream) post() error {
	size := 1 + s.random.IntN(len(s.sends)>>s.random.UintN(3))
	for i := range size {
		id := s.sender.posted + uint64(i)
		s.sends[i].ID, s.sends[i].Buffer = id, s.sender.slot(id)
		s.recvs[i].ID, s.recvs[i].Buffer = id, s.receiver.slot(id)
		binary.LittleEndian.PutUint64(s.sends[i].Buffer.Bytes(), id)
	}
	n, err := s.receiver.qp.PostRecv(s.recvs[:size]...)
	if s.receiver.posted += uint64(n); err != nil {
		return err
	}
	n, err = s.sender.qp.PostSend(s.sends[:size]...)
	s.sender.posted += uint64(n)
	return err
}

// collect waits for every outstanding request to end.
func (e *end) collect(ctx context.Context) error {
	for e.ended < e.posted {
		n, err := e.qp.SendCQ().Wait(ctx, e.buf)
		if err != nil {
			return fmt.Errorf("%d of %d requests have ended: %w", e.ended, e.posted, err)
		}
		if err := e.account(e.buf[:n]); err != nil {
			return err
		}
	}
	return nil
}

func (e *end) account(batch []ibverbs.Completion) error {
	for i := range batch {
		switch c := &batch[i]; {
		case c.ID() != e.ended || e.ended == e.posted:
			return fmt.Errorf("got %v, with %d of %d requests ended", c, e.ended, e.posted)
		case c.Err() != nil:
		case e.succeeded != e.ended:
			return fmt.Errorf("got %v after request %d had failed", c, e.succeeded)
		case c.IsRecv() && (c.Len() != 8 || binary.LittleEndian.Uint64(e.slot(e.ended).Bytes()) != e.ended):
			return fmt.Errorf("got %v, which holds %x", c, e.slot(e.ended).Bytes())
		default:
			e.succeeded++
		}
		e.ended++
	}
	return nil
}

// run moves at least count more completions, all of which must be successes.
func (s *stream) run(ctx context.Context, count uint64) error {
	for goal := s.completions() + count; s.completions() < goal; {
		if err := s.post(); err != nil {
			return err
		}
		for _, e := range []*end{&s.sender, &s.receiver} {
			if err := e.collect(ctx); err != nil {
				return err
			}
			if e.succeeded != e.ended {
				return fmt.Errorf("request %d failed: %w", e.succeeded, e.qp.Err())
			}
		}
	}
	return nil
}

// queues describes a QP with one CQ of its own.
func queues(r *rig.Rig, longest int, mode ibverbs.Mode) ibverbs.QPConfig {
	cq := r.CQ(ibverbs.CQConfig{Size: 2 * longest, Mode: mode})
	return ibverbs.QPConfig{SendCQ: cq, RecvCQ: cq, SendDepth: longest, RecvDepth: longest}
}

// soak calls step, which returns how many completions it moved, until there
// have been total. Memory at the end must be as it was a fifth of the way through.
func soak(t *testing.T, total uint64, step func() uint64) {
	start, moved := time.Now(), uint64(0)
	measure := func(until uint64) (heapKiB, residentKiB int) {
		for moved < until {
			before := moved
			if moved += step(); moved/(total/10) > before/(total/10) {
				t.Logf("%d after %v", moved, time.Since(start).Round(time.Second))
			}
		}
		time.Sleep(300 * time.Millisecond) // timers hold closed QPs for a moment
		runtime.GC()
		debug.FreeOSMemory()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 10), rig.Status(t, "RssAnon")
	}
	heapBefore, residentBefore := measure(total / 5)
	heap, resident := measure(total)
	t.Logf("%d completions in %v; heap %d to %d KiB, resident %d to %d KiB",
		moved, time.Since(start).Round(time.Second), heapBefore, heap, residentBefore, resident)
	assert.Less(t, heap, heapBefore+512, "KiB of heap")
	if !raceDetector { // whose own records of ended goroutines grow by tens of MiB
		assert.Less(t, resident, residentBefore+8<<10, "resident KiB")
	}
}

// step runs a stream for a while, with a limit on that while alone.
func (s *stream) step(t *testing.T, count uint64) uint64 {
	before := s.completions()
	require.NoError(t, patiently(func(ctx context.Context) error { return s.run(ctx, count) }))
	return s.completions() - before
}

// patiently counts the limit as a failure, so that a last poll on the way out cannot hide a lost wake-up.
func patiently(f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	if err := f(ctx); err != nil {
		return err
	}
	return ctx.Err()
}
