package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

func ping(ctx context.Context, o options, out io.Writer) (err error) {
	conn, err := new(cm.Dialer).Resolve(ctx, o.address())
	if err != nil {
		return err
	}
	// Closing the connection also frees its memory.
	defer func() { err = errors.Join(err, conn.Close()) }()
	source, err := conn.PD().Alloc(o.size, ibverbs.RemoteRead)
	if err != nil {
		return err
	}
	sink, err := conn.PD().Alloc(o.size, ibverbs.RemoteWrite)
	if err != nil {
		return err
	}
	link, err := establish(ctx, conn)
	if err != nil {
		return err
	}

	for n := 0; o.count == 0 || n < o.count; n++ {
		compose(source.Bytes(), n)
		for _, buffer := range []*ibverbs.MR{source, sink} {
			if err = link.send(ctx, buffer.Remote()); err == nil {
				_, err = link.receive(ctx)
			}
			if err != nil {
				return fmt.Errorf("ping %d: %w", n, err)
			}
		}
		if o.validate && !bytes.Equal(source.Bytes(), sink.Bytes()) {
			return fmt.Errorf("ping %d came back changed", n)
		}
		if o.verbose {
			fmt.Fprintf(out, "ping data: %s\n", text(sink.Bytes()))
		}
	}
	return nil
}

// compose fills a buffer with a label, then with the characters from A to z,
// starting one further for each ping, and ends it with a zero.
func compose(buffer []byte, n int) {
	const letters = 'z' - 'A' + 1
	rest := buffer[copy(buffer, fmt.Sprintf("rdma-ping-%d: ", n)):]
	for i := range rest {
		rest[i] = 'A' + byte((n+i)%letters)
	}
	buffer[len(buffer)-1] = 0
}

// text returns what precedes the first zero.
func text(buffer []byte) []byte {
	before, _, _ := bytes.Cut(buffer, []byte{0})
	return before
}
