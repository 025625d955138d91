package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

func serve(ctx context.Context, o options, out io.Writer) (err error) {
	conn, err := firstClient(ctx, o.address())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	memory, err := conn.PD().Alloc(o.size, ibverbs.LocalWrite)
	if err != nil {
		return err
	}
	link, err := establish(ctx, conn)
	if !o.verbose {
		out = io.Discard
	}
	for err == nil {
		err = echo(ctx, link, memory, out)
	}
	// The protocol has no last message: the client just disconnects.
	if errors.Is(err, cm.ErrDisconnected) {
		return nil
	}
	return err
}

func firstClient(ctx context.Context, address string) (*cm.Conn, error) {
	listener, err := cm.Listen(ctx, address)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	request, err := listener.Next(ctx)
	if err != nil {
		return nil, err
	}
	return request.Open(cm.Config{})
}

// echo serves one ping.
func echo(ctx context.Context, link *link, memory *ibverbs.MR, out io.Writer) error {
	source, err := link.receive(ctx)
	if err != nil {
		return err
	}
	if source.Len > uint64(memory.Len()) {
		return fmt.Errorf("the client's pings have %d bytes, and -S is %d", source.Len, memory.Len())
	}
	data := memory.Slice(0, int(source.Len))
	if err := link.do(ctx, ibverbs.Send{Op: ibverbs.OpRead, Buffer: data, Remote: source}); err != nil {
		return err
	}
	fmt.Fprintf(out, "server ping data: %s\n", text(data.Bytes()))
	if err := link.send(ctx, ibverbs.Remote{}); err != nil {
		return err
	}

	sink, err := link.receive(ctx)
	if err != nil {
		return err
	}
	if err := link.do(ctx, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: data, Remote: sink}); err != nil {
		return err
	}
	return link.send(ctx, ibverbs.Remote{})
}
