package main

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/genverbs/verbs/ibverbs"
)

// latency is the result for one size, in microseconds: of a whole read, or of half a round trip.
type latency struct {
	Bytes      int     `json:"bytes"`
	Iterations int     `json:"iterations"`
	Average    float64 `json:"average_us"`
	// Rate is the round trips in a second.
	Rate float64 `json:"round_trips_per_second"`
	// Spread is nil with -D.
	*Spread
}

// Spread is the distribution of a latency.
type Spread struct {
	Min    float64 `json:"min_us"`
	Max    float64 `json:"max_us"`
	Median float64 `json:"median_us"`
	StdDev float64 `json:"stdev_us"`
	P99    float64 `json:"p99_us"`
	P999   float64 `json:"p99_9_us"`
}

// player is one end of a latency test.
type player struct {
	*queues
	o       *options
	size    int
	request []ibverbs.Send
	// A write is noticed by its last byte, which counts the rounds.
	out, in *byte
	// serves marks the end that goes first.
	serves bool
	posts  []time.Duration
	watch  *stopwatch
}

// pingPong is either end's part in a latency test, or the client's for reads.
func (q *queues) pingPong(ctx context.Context, o *options, size int) (latency, error) {
	l := &q.lanes[0]
	p := player{
		queues: q, o: o, size: size, request: []ibverbs.Send{l.request(o, 0, size)},
		out: &l.source.Bytes()[size-1], in: &l.target.Bytes()[size-1], serves: o.isClient() != (o.op == ibverbs.OpWrite),
	}
	if o.duration == 0 {
		p.posts = make([]time.Duration, 0, o.iterations)
	}
	ctx, p.watch = startStopwatch(ctx, o.duration)
	var err error
	rounds := 0
	for rounds < o.iterations && err == nil {
		if err = p.play(ctx, rounds+1); err == nil {
			rounds++
			p.watch.tally(rounds)
			err = ctx.Err()
		}
	}
	span, err := p.watch.stop(ctx, rounds, err)
	if err != nil {
		return latency{}, err
	}
	unit := 2 * time.Microsecond
	if o.op == ibverbs.OpRead {
		unit = time.Microsecond
	}
	result := latency{Bytes: size, Iterations: span.count, Rate: float64(span.count) / span.at.Seconds()}
	if result.Average = float64(span.at) / float64(unit) / float64(span.count); o.duration == 0 {
		result.Average, result.Spread = summarise(p.posts, unit)
	}
	return result, nil
}

func (p *player) play(ctx context.Context, round int) error {
	if !p.serves {
		if err := p.await(ctx, round); err != nil {
			return err
		}
	}
	if p.posts != nil {
		p.posts = append(p.posts, p.watch.now())
	}
	*p.out = byte(round)
	if _, err := p.lanes[0].qp.PostSend(p.request...); err != nil {
		return err
	}
	err := p.complete(ctx)
	// perftest disconnects as soon as it has seen the last write, or its time is up.
	if p.o.op == ibverbs.OpWrite && errors.Is(err, ibverbs.ErrFlushed) && (p.o.duration > 0 || round == p.o.iterations && !p.serves) {
		err = nil
	}
	if err == nil && p.serves {
		return p.await(ctx, round)
	}
	return err
}

func (p *player) await(ctx context.Context, round int) (err error) {
	switch p.o.op {
	case ibverbs.OpWrite:
		err = awaitByte(ctx, p.in, byte(round))
	case ibverbs.OpSend:
		_, err = p.receive(ctx, 1, p.size)
	}
	return err
}

// summarise takes the times between posts, as perftest does. Like it, it leaves the
// two longest out of the average, the median and the deviation, and the longest out of the rest.
func summarise(posts []time.Duration, unit time.Duration) (average float64, _ *Spread) {
	times := make([]float64, len(posts)-1)
	for i := range times {
		times[i] = float64(posts[i+1]-posts[i]) / float64(unit)
	}
	slices.Sort(times)
	kept := len(times) - 2
	n, variance := float64(kept), 0.0
	for _, t := range times[:kept] {
		average += t / n
	}
	for _, t := range times[:kept] {
		variance += (t - average) * (t - average) / n
	}
	return average, &Spread{
		Min: times[0], Max: times[kept], Median: (times[(kept-1)/2] + times[kept/2]) / 2, StdDev: math.Sqrt(variance),
		P99: times[int(math.Ceil(n*0.99))], P999: times[int(math.Ceil(n*0.999))],
	}
}
