package ibverbs_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/genverbs/verbs/ibverbs"
)

// Wait arms the CQ, parks the goroutine and acknowledges the event.
func ExampleCQ_Wait() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	must(local.PostRecv(ibverbs.Recv{ID: 1}, ibverbs.Recv{ID: 2}))
	must(peer.PostSend(ibverbs.Send{Op: ibverbs.OpSendImm, Imm: 10}, ibverbs.Send{Op: ibverbs.OpSendImm, Imm: 20}))

	buf := make([]ibverbs.Completion, 16)
	for taken := 0; taken < 2; {
		n := must(local.RecvCQ().Wait(context.Background(), buf))
		for _, c := range buf[:n] {
			orExit(c.Err())
			value, _ := c.Imm()
			fmt.Println("receive", c.ID(), "got", value)
		}
		taken += n
	}
	// Output:
	// receive 1 got 10
	// receive 2 got 20
}

// One goroutine waits on many CQs.
func ExampleChannel() {
	pd := pdInMemory()
	defer pd.Device().Close()
	channel := must(pd.Device().CreateChannel(ibverbs.ChannelConfig{}))

	names := map[*ibverbs.CQ]string{}
	for _, name := range []string{"control", "data"} {
		cq := must(pd.Device().CreateCQ(ibverbs.CQConfig{Channel: channel}))
		names[cq] = name
		local, peer := newQP(pd, ibverbs.QPConfig{SendCQ: cq}), newQP(pd, ibverbs.QPConfig{})
		join(local, peer)
		must(local.PostRecv(ibverbs.Recv{}))
		must(peer.PostSend(ibverbs.Send{}))
	}
	for range 2 {
		cq, n, err := channel.Wait(context.Background(), make([]ibverbs.Completion, 16))
		orExit(err)
		fmt.Println(n, "on", names[cq])
	}
	// Unordered output:
	// 1 on control
	// 1 on data
}

// The first failure is the cause. It fails the QP, whose other requests are flushed.
func ExampleCompletionError() {
	pd := pdInMemory()
	defer pd.Device().Close()
	qp, _ := connectedPair(pd)
	readOnly := must(pd.Alloc(64, ibverbs.RemoteRead)).Remote()

	must(qp.PostSend(ibverbs.Send{ID: 1, Op: ibverbs.OpWrite, Inline: []byte("x"), Remote: readOnly}, ibverbs.Send{ID: 2}))
	for c, err := range qp.SendCQ().Completions(context.Background()) {
		orExit(err)
		if errors.Is(c.Err(), ibverbs.ErrFlushed) {
			fmt.Println(c.ID(), "was flushed")
			break
		} else if failure, ok := errors.AsType[*ibverbs.CompletionError](c.Err()); ok {
			fmt.Println(failure.ID, "failed with", failure.Status)
		}
	}
	// Output:
	// 1 failed with IBV_WC_REM_ACCESS_ERR
	// 2 was flushed
}

// Drain ends every outstanding request, after which all their buffers are yours.
func ExampleQP_Drain() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)
	must(local.PostRecv(ibverbs.Recv{ID: 1}, ibverbs.Recv{ID: 2}))
	orExit(peer.Transfer(context.Background(), ibverbs.Send{}))

	for _, c := range must(local.Drain(context.Background())) {
		fmt.Println(c.ID(), c.Status())
	}
	// Output:
	// 1 IBV_WC_SUCCESS
	// 2 IBV_WC_WR_FLUSH_ERR
}

// Values leads from a completion back to your own state.
func ExampleValues() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := connectedPair(pd)

	var posted ibverbs.Values[ibverbs.Buffer]
	buffer := must(pd.Alloc(64, ibverbs.LocalWrite)).Buffer()
	must(local.PostRecv(ibverbs.Recv{ID: posted.Attach(buffer), Buffer: buffer}))
	must(peer.PostSend(ibverbs.Send{Inline: []byte("found again")}))

	for c, err := range local.RecvCQ().Completions(context.Background()) {
		orExit(errors.Join(err, c.Err()))
		filled, _ := posted.Take(c.ID())
		if fmt.Printf("%s\n", filled.Bytes()[:c.Len()]); posted.Len() == 0 {
			break
		}
	}
	// Output: found again
}
