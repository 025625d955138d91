package ibverbs_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// A request names a Buffer, which is a range of a region. It is checked when it is posted.
func ExampleMR() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)

	region := must(pd.Alloc(4096, ibverbs.LocalWrite))
	_, err := qp.PostRecv(ibverbs.Recv{Buffer: region.Slice(0, 1024)})
	fmt.Println(err)
	_, err = qp.PostRecv(ibverbs.Recv{Buffer: region.Slice(4000, 5000)})
	fmt.Println(errors.Is(err, ibverbs.ErrRange))
	// Output:
	// <nil>
	// true
}

// Register lets the device use memory that you already have.
func ExamplePD_Register() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	ring := must(peer.CreateRecvRing(1, 64))
	ctx := context.Background()

	text := []byte("no copy is made")
	region := must(pd.Register(text, 0)) // to be sent, it needs no rights
	defer region.Close()
	orExit(local.Transfer(ctx, ibverbs.Send{Buffer: region.Buffer()}))

	fmt.Printf("%s\n", must(ring.Next(ctx)).Data)
	// Output: no copy is made
}

// With a Remote, a queue pair writes and reads the peer's memory. The peer's program takes no part.
func ExampleRemote() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)
	ctx := context.Background()

	theirs := must(pd.Alloc(11, ibverbs.RemoteRead|ibverbs.RemoteWrite))
	copy(theirs.Bytes(), "hello .....")
	remote := theirs.Remote() // the peer sends this

	ours := must(pd.Alloc(11, ibverbs.LocalWrite))
	orExit(qp.Transfer(ctx, ibverbs.Send{Op: ibverbs.OpWrite, Inline: []byte("world"), Remote: remote.Slice(6, 11)}))
	orExit(qp.Transfer(ctx, ibverbs.Send{Op: ibverbs.OpRead, Buffer: ours.Buffer(), Remote: remote}))
	fmt.Printf("%s\n", ours.Bytes())
	// Output: hello world
}

// Registering is slow, so a pool does it once for many buffers.
func ExamplePool() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	ring := must(peer.CreateRecvRing(4, 64))
	ctx := context.Background()

	pool := must(pd.CreatePool(2, 64, 0))
	for _, word := range []string{"one", "two", "three"} {
		buffer := must(pool.Get(ctx))
		orExit(local.Transfer(ctx, ibverbs.Send{Buffer: buffer.Slice(0, copy(buffer.Bytes(), word))}))
		orExit(pool.Put(buffer))

		fmt.Printf("%s\n", must(ring.Next(ctx)).Data)
	}
	// Output:
	// one
	// two
	// three
}

// A window opens a part of a region to a peer, until it is revoked.
func ExampleMW() {
	pd := pdInMemory()
	defer pd.Device().Close()
	owner, peer := connectedPair(pd)
	ctx := context.Background()
	region := must(pd.Alloc(13, ibverbs.LocalWrite|ibverbs.WindowBind))
	copy(region.Bytes(), "public|secret")

	window := must(pd.AllocMW(verbs.IBV_MW_TYPE_2))
	remote := must(owner.PostBind(1, window, region.Slice(0, 6), ibverbs.RemoteRead))
	var bound [1]ibverbs.Completion
	must(owner.SendCQ().Wait(ctx, bound[:]))
	orExit(bound[0].Err())

	read := ibverbs.Send{Op: ibverbs.OpRead, Buffer: must(pd.Alloc(6, ibverbs.LocalWrite)).Buffer(), Remote: remote}
	orExit(peer.Transfer(ctx, read))
	fmt.Printf("%s\n", read.Buffer.Bytes())

	orExit(owner.Transfer(ctx, ibverbs.Send{Op: ibverbs.OpInvalidate, InvalidateKey: remote.Key}))
	if failure, ok := errors.AsType[*ibverbs.CompletionError](peer.Transfer(ctx, read)); ok {
		fmt.Println(failure.Status)
	}
	// Output:
	// public
	// IBV_WC_REM_ACCESS_ERR
}
