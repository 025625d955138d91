package main

import (
	"context"
	"encoding/binary"
	"math"
	"runtime"

	"github.com/genverbs/verbs/ibverbs"
)

// mostForPeak is the most iterations for which perftest finds a peak, which costs a look at the clock for each.
const mostForPeak = 20000

// bandwidth is the result for one size. Its rates are for a second.
type bandwidth struct {
	Bytes      int     `json:"bytes"`
	Iterations int     `json:"iterations"`
	Peak       float64 `json:"peak_bytes_per_second,omitempty"`
	Average    float64 `json:"average_bytes_per_second"`
	Rate       float64 `json:"messages_per_second"`
}

func newBandwidth(o *options, size int, span mark) bandwidth {
	rate := float64(span.count) / span.at.Seconds()
	b := bandwidth{Bytes: size, Iterations: span.count, Average: rate * float64(size), Rate: rate}
	if o.duration == 0 {
		b.Iterations = o.iterations * o.qps
	}
	return b
}

// sender keeps the send queues full.
type sender struct {
	*queues
	o     *options
	watch *stopwatch
	flows []flow
	// These count the requests of all lanes.
	posted, completed int
	// posts and ends are kept for the peak.
	timed       bool
	posts, ends []mark
}

// flow is a lane's progress.
type flow struct {
	requests          []ibverbs.Send // to be posted in turn
	next              int
	posted, completed int
	unsignaled        int
}

// stream is the client's part in a bandwidth test.
func (q *queues) stream(ctx context.Context, o *options, size int) (bandwidth, error) {
	s := &sender{queues: q, o: o, flows: make([]flow, len(q.lanes)), timed: o.iterations <= mostForPeak}
	stride := (size + q.cacheLine - 1) / q.cacheLine * q.cacheLine
	for i := range s.flows {
		for slot := range max(min(q.page/stride, 1024), 1) {
			s.flows[i].requests = append(s.flows[i].requests, q.lanes[i].request(o, slot*stride, size))
		}
	}
	if s.timed {
		groups := len(q.lanes) * (o.iterations/o.signalEvery + 1)
		s.posts, s.ends = make([]mark, 0, groups), make([]mark, 0, groups)
	}
	ctx, s.watch = startStopwatch(ctx, o.duration)
	err := s.run(ctx)
	span, err := s.watch.stop(ctx, s.completed, err)
	if err != nil {
		return bandwidth{}, err
	}
	b := newBandwidth(o, size, span)
	b.Peak = peakRate(s.posts, s.ends) * float64(size)
	return b, nil
}

func (s *sender) run(ctx context.Context) error {
	for s.completed/len(s.lanes) < s.o.iterations {
		starved := false
		for i := range s.flows {
			hasCredit, err := s.fill(i)
			if err != nil {
				return err
			}
			starved = starved || !hasCredit
		}
		if err := s.reap(ctx, starved); err != nil {
			return err
		}
	}
	return nil
}

// fill posts what a lane has room for. It reports false if it ran out of credit.
func (s *sender) fill(index int) (bool, error) {
	o, l, f := s.o, &s.lanes[index], &s.flows[index]
	for f.posted < o.iterations && f.posted-f.completed < o.txDepth {
		if s.credits && uint32(f.posted+1)-l.credit() >= uint32(max(o.rxDepth, 2)) {
			return false, nil
		}
		if s.timed && f.unsignaled == 0 {
			s.posts = append(s.posts, mark{s.posted, s.watch.now()})
		}
		request := f.requests[f.next : f.next+1]
		if f.next++; f.next == len(f.requests) {
			f.next = 0
		}
		s.posted, f.posted, f.unsignaled = s.posted+1, f.posted+1, f.unsignaled+1
		// The ID has the lane, and how many requests its completion stands for.
		request[0].ID, request[0].Flags = uint64(f.unsignaled)<<32|uint64(index), ibverbs.Unsignaled
		if f.unsignaled == o.signalEvery || f.posted == o.iterations {
			request[0].Flags, f.unsignaled = 0, 0
		}
		if _, err := l.qp.PostSend(request...); err != nil {
			return false, err
		}
	}
	return true, nil
}

// reap takes completions. It does not wait for one if credit may come first.
func (s *sender) reap(ctx context.Context, starved bool) (err error) {
	var n int
	if starved {
		runtime.Gosched()
		n, err = s.sendCQ.Poll(s.completions[:])
	} else {
		n, err = s.sendCQ.Wait(ctx, s.completions[:])
	}
	if err != nil {
		return err
	}
	for _, c := range s.completions[:n] {
		if err := c.Err(); err != nil {
			return err
		}
		count := int(c.ID() >> 32)
		s.flows[uint32(c.ID())].completed += count
		s.completed += count
	}
	if s.timed && n > 0 {
		s.ends = append(s.ends, mark{s.completed, s.watch.now()})
	}
	s.watch.tally(s.completed)
	return ctx.Err()
}

// peakRate returns the most messages a second between any post and any later
// completion. Each pass finds the stretch that most exceeds the best rate so far.
func peakRate(posts, ends []mark) (best float64) {
	for {
		lead := func(m mark) float64 { return float64(m.count) - best*m.at.Seconds() }
		var from mark
		next, lowest, widest, rate := 0, math.Inf(1), 0.0, 0.0
		for _, end := range ends {
			for ; next < len(posts) && posts[next].count < end.count; next++ {
				if l := lead(posts[next]); l < lowest {
					from, lowest = posts[next], l
				}
			}
			if gain := lead(end) - lowest; gain > widest && end.at > from.at {
				widest, rate = gain, float64(end.count-from.count)/(end.at-from.at).Seconds()
			}
		}
		if rate <= best {
			return best
		}
		best = rate
	}
}

// sink is the server's part in send_bw. Its time runs from the first message.
func (q *queues) sink(ctx context.Context, o *options, size int) (bandwidth, error) {
	r := receiver{queues: q, o: o, size: size, counts: make([]int, len(q.lanes))}
	if err := r.take(ctx, 1); err != nil {
		return bandwidth{}, err
	}
	ctx, watch := startStopwatch(ctx, o.duration)
	var err error
	for err == nil && r.total/len(q.lanes) < o.iterations {
		if err = r.take(ctx, pollBatch); err == nil {
			err = ctx.Err()
		}
		watch.tally(r.total - 1)
	}
	span, err := watch.stop(ctx, r.total-1, err)
	return newBandwidth(o, size, span), err
}

type receiver struct {
	*queues
	o           *options
	size, total int
	counts      []int // of each lane
}

func (r *receiver) take(ctx context.Context, most int) error {
	messages, err := r.receive(ctx, most, r.size)
	r.total += len(messages)
	for i := 0; i < len(messages) && r.credits && err == nil; i++ {
		index := messages[i].ID()
		if r.counts[index]++; r.counts[index]%max(r.o.rxDepth/3, 1) == 0 {
			err = r.grant(ctx, &r.lanes[index], r.counts[index])
		}
	}
	return err
}

func (r *receiver) grant(ctx context.Context, l *lane, count int) error {
	binary.NativeEndian.PutUint32(l.source.Bytes(), uint32(count))
	if _, err := l.qp.PostSend(ibverbs.Send{Op: ibverbs.OpWrite, Buffer: l.source.Slice(0, 4), Remote: l.remote.Slice(0, 4)}); err != nil {
		return err
	}
	return r.complete(ctx)
}
