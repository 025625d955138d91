package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// test is one of perftest's programs.
type test struct {
	op      ibverbs.Op
	latency bool
	// These are perftest's defaults. It sends inline only on adapters that it knows.
	size, iterations, inline int
}

var tests = map[string]test{
	"write_bw":  {ibverbs.OpWrite, false, 65536, 5000, 0},
	"read_bw":   {ibverbs.OpRead, false, 65536, 1000, 0},
	"send_bw":   {ibverbs.OpSend, false, 65536, 1000, 0},
	"write_lat": {ibverbs.OpWrite, true, 2, 1000, 220},
	"read_lat":  {ibverbs.OpRead, true, 2, 1000, 0},
	"send_lat":  {ibverbs.OpSend, true, 2, 1000, 236},
}

var paths = map[string]ibverbs.CallPath{
	"auto": ibverbs.PathAuto, "direct": ibverbs.PathDirect, "scheduler": ibverbs.PathScheduler, "native": ibverbs.PathNative,
}

var mtus = map[int]verbs.MTU{
	256: verbs.IBV_MTU_256, 512: verbs.IBV_MTU_512, 1024: verbs.IBV_MTU_1024, 2048: verbs.IBV_MTU_2048, 4096: verbs.IBV_MTU_4096,
}

const usage = `usage: verbsperf TEST [flags]         the server
       verbsperf TEST [flags] HOST    the client

TEST is write_bw, read_bw, send_bw, write_lat, read_lat or send_lat. The other end
is verbsperf or perftest's ib_TEST, with the same flags.

`

type options struct {
	test
	name string
	host string // of the server, or "" on the server

	device           string
	ibPort           uint8
	gidIndex         *int
	port             uint16
	sizes            []int
	duration         time.Duration // in place of iterations
	txDepth, rxDepth int
	signalEvery      int
	qps              int
	inlineGiven      bool
	mtu              verbs.MTU
	events, useCM    bool
	gigabits, json   bool
	path             ibverbs.CallPath
}

func (o *options) isClient() bool { return o.host != "" }

func (o *options) largest() int { return o.sizes[len(o.sizes)-1] }

// shared spells out what both ends must agree on.
func (o *options) shared() string {
	return fmt.Sprint(o.name, o.sizes, o.iterations, o.duration, o.qps, o.rxDepth, o.gigabits)
}

// flags has the values that options holds in another form.
type flags struct {
	*pflag.FlagSet
	size, connection, path string
	all                    bool
	gidIndex, seconds, mtu int
}

func (o *options) declare() *flags {
	f := &flags{FlagSet: pflag.NewFlagSet("verbsperf", pflag.ContinueOnError)}
	f.SortFlags = false
	f.StringVarP(&o.device, "ib-dev", "d", "", "the device (default: the first that is active)")
	f.Uint8VarP(&o.ibPort, "ib-port", "i", 0, "its port (default: the first that is active)")
	f.IntVarP(&f.gidIndex, "gid-index", "x", 0, "the local address's index in the GID table")
	f.Uint16VarP(&o.port, "port", "p", 18515, "the port on which the server listens")
	f.StringVarP(&f.size, "size", "s", "", "bytes in a message, which may end in K or M (default 65536, or 2 for latency)")
	f.BoolVarP(&f.all, "all", "a", false, "run every power of two from 2 to 8M")
	f.IntVarP(&o.iterations, "iters", "n", 0, "messages on each QP (default 1000, or 5000 for write_bw)")
	f.IntVarP(&f.seconds, "duration", "D", 0, "run for so many seconds, in place of -n")
	f.IntVarP(&o.txDepth, "tx-depth", "t", 128, "outstanding requests on each QP, for bandwidth")
	f.IntVarP(&o.rxDepth, "rx-depth", "r", 512, "posted receives on each QP, for sends")
	f.IntVarP(&o.signalEvery, "cq-mod", "Q", 0, "requests for each completion (default 100, or 1 above 8K)")
	f.IntVarP(&o.qps, "qp", "q", 1, "the number of QPs, for bandwidth")
	f.IntVarP(&o.inline, "inline_size", "I", 0, "the largest message to send inline (default as perftest's on mlx5, else 0)")
	f.IntVarP(&f.mtu, "mtu", "m", 0, "the path MTU, from 256 to 4096 (default: the port's)")
	f.StringVarP(&f.connection, "connection", "c", "RC", "the type of QP, which must be RC")
	f.BoolVarP(&o.events, "events", "e", false, "sleep on completion events, in place of polling")
	f.BoolVarP(&o.useCM, "rdma_cm", "R", false, "connect with the connection manager, which then decides -d, -i, -x and -m")
	f.BoolP("CPU-freq", "F", false, "no effect: times do not depend on the CPU's frequency")
	f.BoolVar(&o.gigabits, "report_gbits", false, "print bandwidth in Gb/s")
	f.BoolVar(&o.json, "json", false, "print JSON")
	f.StringVar(&f.path, "path", "auto", "the call path: auto, direct, scheduler or native")
	return f
}

func parseOptions(args []string, help io.Writer) (*options, error) {
	o := new(options)
	f := o.declare()
	f.SetOutput(io.Discard)
	f.Usage = func() {}
	if err := f.Parse(args); errors.Is(err, pflag.ErrHelp) {
		fmt.Fprint(help, usage, f.FlagUsages())
		return nil, err
	} else if err != nil {
		return nil, err
	}
	o.name, o.host = strings.TrimPrefix(f.Arg(0), "ib_"), f.Arg(1)
	t, known := tests[o.name]
	switch {
	case f.NArg() == 0:
		return nil, errors.New("name a test, such as write_bw")
	case !known:
		return nil, fmt.Errorf("there is no test %q", f.Arg(0))
	case f.NArg() > 2:
		return nil, fmt.Errorf("%q follows the host", f.Arg(2))
	}
	if f.Changed("iters") {
		t.iterations = o.iterations
	}
	if o.inlineGiven = f.Changed("inline_size"); o.inlineGiven {
		t.inline = o.inline
	}
	o.test = t
	if err := cmp.Or(o.check(f), o.convert(f)); err != nil {
		return nil, err
	}
	o.fitDepths()
	return o, nil
}

func within(flag string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %d, and must be from %d to %d", flag, value, least, most)
	}
	return nil
}

func (o *options) check(f *flags) error {
	switch {
	case !strings.EqualFold(f.connection, "RC"):
		return fmt.Errorf("-c is %q, and only RC is served", f.connection)
	case f.all && f.Changed("duration"):
		return errors.New("-a and -D exclude each other")
	case o.latency && o.qps != 1:
		return errors.New("a latency test has one QP, so -q does not apply")
	case o.op == ibverbs.OpRead && o.inline != 0:
		return errors.New("a read carries no data, so -I does not apply")
	case o.op == ibverbs.OpWrite && o.latency && o.events:
		return errors.New("a write raises no event where it lands, so -e does not apply to write_lat")
	case f.Changed("duration") && f.seconds == 0:
		return errors.New("-D is 0, and must be at least 1")
	}
	most := math.MaxInt32
	if o.latency {
		most = 1e8 // each has a time kept
	}
	return cmp.Or(
		within("-n", o.iterations, 5, most), within("-D", f.seconds, 0, 1e8), within("-x", f.gidIndex, 0, 255),
		within("-t", o.txDepth, 1, 15000), within("-r", o.rxDepth, 1, 16384), within("-Q", o.signalEvery, 0, 1024),
		within("-q", o.qps, 1, 16384), within("-I", o.inline, 0, 1024))
}

func (o *options) convert(f *flags) (err error) {
	var known bool
	if o.path, known = paths[f.path]; !known {
		return fmt.Errorf("--path is %q, and must be auto, direct, scheduler or native", f.path)
	}
	if o.mtu, known = mtus[f.mtu]; !known && f.Changed("mtu") {
		return fmt.Errorf("-m is %d, and must be 256, 512, 1024, 2048 or 4096", f.mtu)
	}
	if f.Changed("gid-index") {
		o.gidIndex = &f.gidIndex
	}
	if o.duration = time.Duration(f.seconds) * time.Second; o.duration > 0 {
		o.iterations = math.MaxInt
	}
	if f.Changed("size") {
		o.size, err = parseSize(f.size)
	}
	if o.sizes = []int{o.size}; f.all {
		o.sizes = nil
		for size := 2; size <= 8<<20; size *= 2 {
			o.sizes = append(o.sizes, size)
		}
	}
	return err
}

func parseSize(text string) (int, error) {
	digits, unit := text, 1
	if rest, found := strings.CutSuffix(text, "K"); found {
		digits, unit = rest, 1<<10
	} else if rest, found := strings.CutSuffix(text, "M"); found {
		digits, unit = rest, 1<<20
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > math.MaxInt32/unit {
		return 0, fmt.Errorf("-s is %q, and must be from 1 byte to under 2048M, as in 4096 or 4K", text)
	}
	return n * unit, nil
}

// fitDepths follows perftest, whose figures depend on these, and whose credits on iWARP must match.
func (o *options) fitDepths() {
	if o.txDepth = min(o.txDepth, o.iterations); o.latency {
		o.txDepth = 1
	}
	if o.rxDepth = min(o.rxDepth, o.iterations); len(o.sizes) == 1 {
		o.rxDepth += o.rxDepth % 2
	}
	usual := 100
	if len(o.sizes) == 1 && o.size > 8192 && !o.events {
		usual = 1
	}
	o.signalEvery = min(cmp.Or(o.signalEvery, usual), o.txDepth)
}
