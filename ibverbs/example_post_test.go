package ibverbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/genverbs/verbs/ibverbs"
)

// A chain is posted in one call. The send follows the write, and so tells the peer that it has arrived.
func ExampleQP_PostSend() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	theirs, ring := must(pd.Alloc(4, ibverbs.RemoteWrite)), must(peer.CreateRecvRing(1, 64))

	must(local.PostSend(
		ibverbs.Send{Op: ibverbs.OpWrite, Inline: []byte("data"), Remote: theirs.Remote(), Flags: ibverbs.Unsignaled},
		ibverbs.Send{ID: 1, Inline: []byte("done")},
	))

	message := must(ring.Next(context.Background()))
	fmt.Printf("%s: %s\n", message.Data, theirs.Bytes())
	// Output: done: data
}

// Any number of goroutines may each wait for a request of their own.
func ExampleQP_StartSend() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)
	counter := must(pd.Alloc(8, ibverbs.RemoteAtomic)).Remote() // from the peer

	result := must(pd.Alloc(8, ibverbs.LocalWrite))
	for range 2 {
		request := must(qp.StartSend(ibverbs.Send{Op: ibverbs.OpFetchAdd, Add: 5, Buffer: result.Buffer(), Remote: counter}))
		must(request.Wait(context.Background()))
		fmt.Println("the counter was", binary.NativeEndian.Uint64(result.Bytes()))
	}
	// Output:
	// the counter was 0
	// the counter was 5
}

// Giving up a wait does not cancel the request: its buffer is still the device's.
func ExampleRequest() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	inbox := must(pd.Alloc(64, ibverbs.LocalWrite))
	request := must(local.StartRecv(ibverbs.Recv{Buffer: inbox.Buffer()}))

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := request.Wait(ctx)
	fmt.Println(errors.Is(err, context.Canceled))

	must(peer.PostSend(ibverbs.Send{Inline: []byte("late")}))
	c := must(request.Wait(context.Background()))
	fmt.Printf("%s\n", inbox.Bytes()[:c.Len()])
	// Output:
	// true
	// late
}

// A batch of any length is awaited as one request.
func ExampleQP_StartBatch() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)
	theirs, ctx := must(pd.Alloc(6, ibverbs.RemoteWrite)), context.Background()

	var writes []ibverbs.Send
	for i := range 3 {
		writes = append(writes, ibverbs.Send{Op: ibverbs.OpWrite, Inline: []byte("ho"), Remote: theirs.Remote().Slice(2*i, 2*i+2)})
	}
	must(must(qp.StartBatch(ctx, writes...)).Wait(ctx))
	fmt.Printf("%s\n", theirs.Bytes())
	// Output: hohoho
}

// When its context ends a transfer, the error says how to learn that the buffer is free.
func ExamplePendingError() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd) // the peer posts no receive, so a send waits

	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for qp.Stats().Send.Outstanding == 0 {
			time.Sleep(time.Millisecond)
		}
		cancel()
	}()
	err := qp.Transfer(ctx, ibverbs.Send{Buffer: must(pd.Alloc(64, 0)).Buffer()})
	if pending, ok := errors.AsType[*ibverbs.PendingError](err); ok {
		orExit(qp.Abort())
		_, err = pending.Request.Wait(context.Background())
		fmt.Println("flushed:", errors.Is(err, ibverbs.ErrFlushed))
	}
	// Output: flushed: true
}

// The window keeps the queue full, and says when each buffer may be filled again.
func ExampleSendWindow() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)
	theirs := must(pd.Alloc(1000, ibverbs.RemoteWrite))
	ctx := context.Background()

	const slots = 16
	memory := must(pd.Alloc(slots, 0))
	window := must(qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: slots}))
	for i := range 1000 {
		orExit(window.Ready(ctx))
		slot := memory.Slice(i%slots, i%slots+1)
		slot.Bytes()[0] = byte('0' + i%10)
		must(window.Post(ctx, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: slot, Remote: theirs.Remote().Slice(i, i+1)}))
	}
	orExit(window.Sync(ctx))
	fmt.Printf("%s\n", theirs.Bytes()[990:])
	// Output: 0123456789
}

// The ring posts each buffer again after the loop's body, so two serve any number of messages.
func ExampleRecvRing() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)

	ring := must(local.CreateRecvRing(2, 64))
	for _, word := range []string{"one", "two", "three", ""} {
		must(peer.PostSend(ibverbs.Send{Inline: []byte(word)}))
	}
	for message, err := range ring.Messages(context.Background()) {
		if orExit(err); len(message.Data) == 0 {
			break
		}
		fmt.Printf("%s\n", message.Data) // valid until the next turn of the loop
	}
	// Output:
	// one
	// two
	// three
}

// One set of receives serves many connections.
func ExampleSRQ() {
	pd := pdInMemory()
	defer pd.Device().Close()
	cq := must(pd.Device().CreateCQ(ibverbs.CQConfig{}))
	srq := must(pd.CreateSRQ(ibverbs.SRQConfig{}))
	ring := must(srq.CreateRecvRing(cq, 8, 64))

	names := map[uint32]string{}
	for _, name := range []string{"first", "second"} {
		server, client := newQP(pd, ibverbs.QPConfig{SendCQ: cq, SRQ: srq}), newQP(pd, ibverbs.QPConfig{})
		join(server, client)
		names[server.QPN()] = name
		must(client.PostSend(ibverbs.Send{Inline: []byte("hello")}))
	}
	for range 2 {
		message := must(ring.Next(context.Background()))
		fmt.Printf("%s from the %s\n", message.Data, names[message.QPN()])
		orExit(message.Release())
	}
	// Unordered output:
	// hello from the first
	// hello from the second
}

// A prepared chain is checked once. Each post reads its buffers anew.
func ExampleSendChain() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	ring, ctx := must(peer.CreateRecvRing(2, 64)), context.Background()

	memory := must(pd.Alloc(4, 0))
	chain := must(local.PrepareSend(ibverbs.Send{Buffer: memory.Buffer()}))
	var sent [1]ibverbs.Completion
	for _, word := range []string{"tick", "tock"} {
		copy(memory.Bytes(), word)
		must(chain.Post())
		must(local.SendCQ().Wait(ctx, sent[:])) // only now may the buffer change
		orExit(sent[0].Err())

		fmt.Printf("%s\n", must(ring.Next(ctx)).Data)
	}
	// Output:
	// tick
	// tock
}
