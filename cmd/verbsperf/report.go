package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// setup is what a result was measured with.
type setup struct {
	Test        string `json:"test"`
	Peer        string `json:"peer"`
	Device      string `json:"device"`
	Provider    string `json:"provider"`
	PostPath    string `json:"post_path"`
	PollPath    string `json:"poll_path"`
	QPs         int    `json:"qps"`
	TxDepth     int    `json:"tx_depth"`
	SignalEvery int    `json:"cq_moderation"`
	Inline      int    `json:"inline_size"`
	MTU         int    `json:"mtu,omitempty"` // unknown with -R
	Events      bool   `json:"events"`
	CM          bool   `json:"rdma_cm"`
}

// result is a row of perftest's table.
type result interface {
	heading(*options) string
	row(*options) string
}

// report prints each result as it comes, or one JSON object at the end.
type report struct {
	options *options
	out     io.Writer
	err     error

	setup
	Results []result `json:"results"`
}

var rule = strings.Repeat("-", 87)

func (r *report) println(lines ...string) {
	if !r.options.json {
		_, err := io.WriteString(r.out, strings.Join(lines, "\n")+"\n")
		r.err = cmp.Or(r.err, err)
	}
}

func (r *report) begin(s setup) {
	r.setup, r.Results = s, []result{}
	link := fmt.Sprintf("MTU %d", s.MTU)
	if s.CM {
		link = "connection manager"
	}
	waiting := "polling"
	if s.Events {
		waiting = "events"
	}
	r.println(rule,
		fmt.Sprintf(" Test      : %s, with %s", s.Test, s.Peer),
		fmt.Sprintf(" Device    : %s (%s), %s", s.Device, cmp.Or(s.Provider, "unknown provider"), link),
		fmt.Sprintf(" Call path : %s posts, %s polls", s.PostPath, s.PollPath),
		fmt.Sprintf(" Queues    : %d RC, TX depth %d, CQ moderation %d, inline size %d, %s", s.QPs, s.TxDepth, s.SignalEvery, s.Inline, waiting),
		rule)
}

func (r *report) add(outcome result) {
	if len(r.Results) == 0 {
		r.println(outcome.heading(r.options))
	}
	r.Results = append(r.Results, outcome)
	r.println(outcome.row(r.options))
}

// lastBandwidth is zero if there is none.
func (r *report) lastBandwidth() (last bandwidth) {
	if len(r.Results) > 0 {
		last, _ = r.Results[len(r.Results)-1].(bandwidth)
	}
	return last
}

func (r *report) finish() error {
	if r.Results != nil && r.options.json {
		encoder := json.NewEncoder(r.out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	if len(r.Results) > 0 {
		r.println(rule)
	}
	return r.err
}

// bandwidthUnit is in bytes.
func (o *options) bandwidthUnit() float64 {
	if o.gigabits {
		return 1e9 / 8
	}
	return 1 << 20
}

func (bandwidth) heading(o *options) string {
	unit := "MiB/sec"
	if o.gigabits {
		unit = "Gb/sec"
	}
	return fmt.Sprintf(" #bytes     #iterations    BW peak[%s]    BW average[%[1]s]   MsgRate[Mpps]", unit)
}

func (b bandwidth) row(o *options) string {
	unit, width := o.bandwidthUnit(), 19
	if o.gigabits {
		width = 18
	}
	digits := 2
	if b.Average < unit/10 {
		digits = 6
	}
	return fmt.Sprintf(" %-10d %-14d %-*.*f %-*.*f %.6f",
		b.Bytes, b.Iterations, width, digits, b.Peak/unit, width+2, digits, b.Average/unit, b.Rate/1e6)
}

func (l latency) heading(*options) string {
	if l.Spread == nil {
		return " #bytes        #iterations       t_avg[usec]    tps average"
	}
	return " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]" +
		"   99% percentile[usec]   99.9% percentile[usec]"
}

func (l latency) row(*options) string {
	if l.Spread == nil {
		return fmt.Sprintf(" %-13d %-17d %-14.2f %.2f", l.Bytes, l.Iterations, l.Average, l.Rate)
	}
	return fmt.Sprintf(" %-7d %-13d %-14.2f %-12.2f %-18.2f %-14.2f %-15.2f %-22.2f %.2f",
		l.Bytes, l.Iterations, l.Min, l.Max, l.Median, l.Average, l.StdDev, l.P99, l.P999)
}
