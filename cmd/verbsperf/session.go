package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

// grace is how long one end may outlast the other: some tests end with no word between them.
const grace = 5 * time.Second

var errPeerGone = errors.New("the peer has gone")

// session is one end of a test. Its steps are perftest's, in perftest's order.
type session struct {
	exchange
	queues
	listener *cm.Listener
	closers  []io.Closer
}

func measure(ctx context.Context, o *options, r *report, log io.Writer) (err error) {
	s := &session{exchange: exchange{options: o}}
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if cause := context.Cause(ctx); err != nil && cause != nil {
			err = cause
		}
		cancel(nil)
		for _, c := range slices.Backward(s.closers) {
			err = cmp.Or(err, c.Close())
		}
	}()
	if err := s.meet(ctx, log); err != nil {
		return err
	}
	go func() {
		select {
		case <-s.Done():
			time.AfterFunc(grace, func() { cancel(errPeerGone) })
		case <-ctx.Done():
		}
	}()
	peer, err := s.greet(ctx)
	if err == nil {
		err = s.setUp(ctx)
	}
	if err != nil {
		return err
	}
	r.begin(s.describe(peer))
	for _, size := range o.sizes {
		if err := s.run(ctx, size, r); err != nil {
			return fmt.Errorf("messages of %d bytes: %w", size, err)
		}
	}
	return s.end(ctx, r)
}

// meet opens the device and the control connection.
func (s *session) meet(ctx context.Context, log io.Writer) (err error) {
	o := s.options
	if !o.useCM {
		if err := s.open(o.device); err != nil {
			return err
		}
		if err := s.pd.Device().Supports(ibverbs.FeatureConnect); err != nil {
			return fmt.Errorf("give both ends -R: %w", err)
		}
		if s.control, err = connectTCP(ctx, o, log); err == nil {
			s.closers = append(s.closers, s.control)
		}
		return err
	}
	control, listener, err := connectCM(ctx, o, log)
	if s.listener = listener; listener != nil {
		s.closers = append(s.closers, listener)
	}
	if err != nil {
		return err
	}
	s.control, s.closers = control, append(s.closers, control)
	// The connection manager's own device has the default call path.
	return s.open(control.PD().Device().Name())
}

func (s *session) open(name string) error {
	device, err := ibverbs.Open(name, ibverbs.WithCallPath(s.path))
	if err != nil {
		return err
	}
	s.closers = append(s.closers, device)
	if s.port, err = device.Port(s.ibPort); err != nil {
		return err
	}
	if err := device.Supports(ibverbs.FeatureRC); err != nil {
		return err
	}
	if most := int64(s.port.Attr.MaxMsgSz); most > 0 && int64(s.largest()) > most {
		return fmt.Errorf("a message has %d bytes, and %s takes %d: lower -s", s.largest(), device.Name(), most)
	}
	if provider := device.Provider(); !s.inlineGiven && provider != "mlx5" && provider != "mlx4" {
		s.inline = 0
	}
	s.withGID = s.gidIndex != nil || s.port.Attr.LinkLayer == verbs.IBV_LINK_LAYER_ETHERNET
	s.pd, err = device.AllocPD()
	return err
}

func (s *session) setUp(ctx context.Context) (err error) {
	if s.page, err = s.larger(ctx, "page size", 4096); err != nil {
		return err
	}
	if s.cacheLine, err = s.larger(ctx, "cache line size", 64); err != nil {
		return err
	}
	active := s.port.Attr.ActiveMTU
	if s.mtu, err = s.smallerMTU(ctx, min(cmp.Or(s.mtu, active), active)); err != nil {
		return err
	}
	config, err := s.allocate(s.options)
	if err != nil {
		return err
	}
	if s.useCM {
		err = s.step(ctx)
	}
	for i := 0; i < len(s.lanes) && err == nil; i++ {
		s.lanes[i].qp, err = s.createQP(ctx, config)
	}
	if s.useCM && err == nil {
		err = s.step(ctx)
	}
	if err != nil {
		return err
	}
	return s.connect(ctx)
}

func (s *session) createQP(ctx context.Context, config ibverbs.QPConfig) (*ibverbs.QP, error) {
	if !s.useCM {
		config.Port, config.GIDIndex = s.port.Number, s.gidIndex
		return s.pd.CreateQP(config)
	}
	conn, err := s.join(ctx, cm.Config{PD: s.pd, QP: config})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, conn)
	return conn.QP(), nil
}

func (s *session) join(ctx context.Context, config cm.Config) (*cm.Conn, error) {
	if !s.isClient() {
		return accept(ctx, s.listener, config)
	}
	// perftest listens again only after it has answered.
	for deadline := time.Now().Add(grace); ; time.Sleep(50 * time.Millisecond) {
		conn, err := (&cm.Dialer{Config: config}).Dial(ctx, s.address())
		if !errors.Is(err, syscall.ECONNREFUSED) || time.Now().After(deadline) {
			return conn, err
		}
	}
}

func (s *session) connect(ctx context.Context) error {
	sends := s.op == ibverbs.OpSend
	if s.latency && !sends {
		if err := s.step(ctx); err != nil {
			return err
		}
	}
	for i := range s.lanes {
		l := &s.lanes[i]
		peer, err := s.swapKeys(ctx, l.keys())
		if err != nil {
			return err
		}
		l.remote, l.remote.Len = peer.target, uint64(l.target.Len())
		if !s.useCM {
			err = l.qp.Connect(peer.Endpoint, ibverbs.ConnectConfig{MTU: s.mtu})
		}
		if sends && err == nil && (s.latency || !s.isClient()) {
			err = l.postRecvs(i, s.rxDepth)
		}
		if err != nil {
			return err
		}
	}
	// The keys go round again, with one step before or after them.
	again := append(slices.Clone(s.lanes), s.lanes[0])
	if sends {
		again = slices.Insert(again[:len(s.lanes)], 0, s.lanes[0])
	}
	for _, l := range again {
		if _, err := s.swapKeys(ctx, l.keys()); err != nil {
			return err
		}
	}
	return nil
}

// step returns when the peer has come as far.
func (s *session) step(ctx context.Context) error {
	_, err := s.swapKeys(ctx, s.lanes[0].keys())
	return err
}

func (s *session) run(ctx context.Context, size int, r *report) error {
	sends := s.op == ibverbs.OpSend
	if sends {
		s.forgetCredits()
		if err := s.step(ctx); err != nil {
			return err
		}
	}
	var outcome result
	var err error
	switch {
	case s.latency && (s.isClient() || s.op != ibverbs.OpRead):
		outcome, err = s.pingPong(ctx, s.options, size)
	case !s.latency && s.isClient():
		outcome, err = s.stream(ctx, s.options, size)
	case sends:
		outcome, err = s.sink(ctx, s.options, size)
	default:
		return nil // the device serves the client by itself
	}
	if err != nil {
		return err
	}
	r.add(outcome)
	if sends && !s.latency && len(s.sizes) > 1 {
		return s.step(ctx)
	}
	return nil
}

func (s *session) end(ctx context.Context, r *report) error {
	switch {
	case s.op == ibverbs.OpWrite && s.latency:
		if !s.isClient() { // the client's last write may still await its acknowledgement
			select {
			case <-s.Done():
			case <-time.After(grace):
			}
		}
		return nil
	case s.op != ibverbs.OpSend && !s.latency:
		if err := s.step(ctx); err != nil {
			return err
		}
		theirs, err := s.swapResults(ctx, r.lastBandwidth())
		if err != nil {
			return err
		}
		if !s.isClient() {
			r.add(theirs)
		}
	}
	if err := s.step(ctx); err != nil || s.useCM {
		return err
	}
	// Older perftests write this too, and fail if the connection is reset first.
	if last := []byte("done\x00"); s.write(ctx, last) == nil {
		_ = s.read(ctx, last)
	}
	return nil
}

func (s *session) describe(peer string) setup {
	device := s.pd.Device()
	send, _ := s.lanes[0].qp.CallPaths()
	d := setup{
		Test: s.name, Peer: peer, Device: device.Name(), Provider: device.Provider(), QPs: s.qps, TxDepth: s.txDepth,
		SignalEvery: s.signalEvery, Inline: s.inline, Events: s.events, CM: s.useCM,
		PostPath: pathName(send), PollPath: pathName(s.sendCQ.CallPath()),
	}
	if !s.useCM {
		d.MTU = 128 << s.mtu
	}
	return d
}

func pathName(path ibverbs.CallPath) string {
	for name, p := range paths {
		if p == path {
			return name
		}
	}
	return "unknown"
}
