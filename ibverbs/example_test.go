package ibverbs_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

// Two queue pairs of one device stand for two hosts, which would exchange their
// endpoints over any other channel.
func Example() {
	host := must(ibverbstest.NewNetwork().AddHost())
	device := must(host.Open()) // for a real device, ibverbs.Open("")
	defer device.Close()        // and with it all that follows

	pd := must(device.AllocPD())
	cq := must(device.CreateCQ(ibverbs.CQConfig{}))
	a, b := must(pd.CreateQP(ibverbs.QPConfig{SendCQ: cq})), must(pd.CreateQP(ibverbs.QPConfig{SendCQ: cq}))
	orExit(a.Connect(b.Endpoint(), ibverbs.ConnectConfig{}))
	orExit(b.Connect(a.Endpoint(), ibverbs.ConnectConfig{}))

	memory := must(pd.Alloc(128, ibverbs.LocalWrite))
	outbox, inbox := memory.Slice(0, copy(memory.Bytes(), "hello")), memory.Slice(64, 128)
	must(b.PostRecv(ibverbs.Recv{ID: 1, Buffer: inbox}))
	must(a.PostSend(ibverbs.Send{ID: 2, Buffer: outbox}))

	for c, err := range cq.Completions(context.Background()) {
		orExit(errors.Join(err, c.Err()))
		if c.IsRecv() {
			fmt.Printf("%s\n", inbox.Bytes()[:c.Len()])
			break
		}
	}
	// Output: hello
}

// The other examples begin with these.

func pdInMemory() *ibverbs.PD {
	host := must(ibverbstest.NewNetwork().AddHost())
	return must(must(host.Open()).AllocPD())
}

// connectedPair returns two RC queue pairs, each with a CQ of its own.
func connectedPair(pd *ibverbs.PD) (local, peer *ibverbs.QP) {
	local, peer = newQP(pd, ibverbs.QPConfig{}), newQP(pd, ibverbs.QPConfig{})
	join(local, peer)
	return local, peer
}

func newQP(pd *ibverbs.PD, config ibverbs.QPConfig) *ibverbs.QP {
	if config.SendCQ == nil {
		config.SendCQ = must(pd.Device().CreateCQ(ibverbs.CQConfig{}))
	}
	return must(pd.CreateQP(config))
}

func join(a, b *ibverbs.QP) {
	orExit(a.Connect(b.Endpoint(), ibverbs.ConnectConfig{}))
	orExit(b.Connect(a.Endpoint(), ibverbs.ConnectConfig{}))
}

func must[T any](value T, err error) T {
	orExit(err)
	return value
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
