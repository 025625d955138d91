package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

// control is the connection on which the ends set a test up.
type control interface {
	write(ctx context.Context, message []byte) error
	// read fills message. It drops what a longer one has beyond that, where messages have bounds.
	read(ctx context.Context, message []byte) error
	// Done is closed when the peer has gone.
	Done() <-chan struct{}
	io.Closer
}

func (o *options) address() string { return net.JoinHostPort(o.host, strconv.Itoa(int(o.port))) }

func announce(log io.Writer, port int) { fmt.Fprintf(log, "Waiting for a client on port %d\n", port) }

// tcpControl reads ahead, so that it notices the peer's end during a run.
type tcpControl struct {
	conn     net.Conn
	received *io.PipeReader
	done     chan struct{}
}

func connectTCP(ctx context.Context, o *options, log io.Writer) (control, error) {
	conn, err := dialOrAccept(ctx, o, log)
	if err != nil {
		return nil, err
	}
	received, sink := io.Pipe()
	c := &tcpControl{conn, received, make(chan struct{})}
	go func() {
		defer close(c.done)
		_, err := io.Copy(sink, conn)
		sink.CloseWithError(err)
	}()
	return c, nil
}

func dialOrAccept(ctx context.Context, o *options, log io.Writer) (net.Conn, error) {
	if o.isClient() {
		return new(net.Dialer).DialContext(ctx, "tcp", o.address())
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.address())
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	announce(log, listener.Addr().(*net.TCPAddr).Port)
	return listener.Accept()
}

func (c *tcpControl) write(_ context.Context, message []byte) error {
	_, err := c.conn.Write(message)
	return err
}

func (c *tcpControl) read(ctx context.Context, message []byte) error {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	_, err := io.ReadFull(c.received, message)
	return err
}

func (c *tcpControl) Done() <-chan struct{} { return c.done }

func (c *tcpControl) Close() error { return errors.Join(c.received.Close(), c.conn.Close()) }

// cmControl carries each message in one send.
type cmControl struct {
	*cm.Conn
	buffer ibverbs.Buffer
}

// messageRoom holds any message of perftest's.
const messageRoom = 1024

var controlConfig = cm.Config{RecvRing: cm.RingConfig{Count: 4, Size: messageRoom}}

// connectCM also returns the server's listener, on which the test's own connections come.
func connectCM(ctx context.Context, o *options, log io.Writer) (_ *cmControl, listener *cm.Listener, err error) {
	var conn *cm.Conn
	if o.isClient() {
		conn, err = (&cm.Dialer{Config: controlConfig}).Dial(ctx, o.address())
	} else if listener, err = new(cm.ListenConfig).Listen(ctx, o.address()); err == nil {
		announce(log, int(listener.Addr().Port()))
		conn, err = accept(ctx, listener, controlConfig)
	}
	if err != nil {
		return nil, listener, err
	}
	mr, err := conn.PD().Alloc(messageRoom, 0)
	if err != nil {
		return nil, listener, errors.Join(err, conn.Close())
	}
	return &cmControl{conn, mr.Buffer()}, listener, nil
}

func accept(ctx context.Context, listener *cm.Listener, config cm.Config) (*cm.Conn, error) {
	request, err := listener.Next(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := request.Open(config)
	if err != nil {
		return nil, err
	}
	if err := conn.Establish(ctx, nil); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (c *cmControl) write(ctx context.Context, message []byte) error {
	err := c.QP().Transfer(ctx, ibverbs.Send{Buffer: c.buffer.Slice(0, copy(c.buffer.Bytes(), message))})
	if errors.Is(err, ibverbs.ErrFlushed) {
		return nil // the peer may leave as soon as it has the last message, and a read reports any earlier end
	}
	return err
}

func (c *cmControl) read(ctx context.Context, message []byte) error {
	m, err := c.RecvRing().Next(ctx)
	if err != nil {
		return err
	}
	if copy(message, m.Data) < len(message) {
		return fmt.Errorf("the peer sent %d bytes in place of %d: %w", len(m.Data), len(message), errOtherFlags)
	}
	_ = m.Release() // it fails once the peer has left, which the next read reports
	return nil
}
