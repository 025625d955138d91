package main

import (
	"fmt"
	"io"
	"time"
)

// progress keeps one line up to date.
type progress struct {
	out          io.Writer
	total        int64
	start, shown time.Time
}

func newProgress(out io.Writer, total int64) *progress {
	p := &progress{out: out, total: total, start: time.Now()}
	p.show(0)
	return p
}

func (p *progress) show(done int64) {
	if done < p.total && time.Since(p.shown) < 200*time.Millisecond {
		return
	}
	p.shown = time.Now()
	percent := 100.0
	if p.total > 0 {
		percent *= float64(done) / float64(p.total)
	}
	seconds := max(p.shown.Sub(p.start), time.Microsecond).Seconds()
	fmt.Fprintf(p.out, "\r%3d%%  %d of %d bytes  %8.1f MB/s", int(percent), done, p.total, float64(done)/seconds/1e6)
}

func (p *progress) end() { fmt.Fprintln(p.out) }
