package ibverbs_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"

	"github.com/genverbs/verbs/ibverbs"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Two queue pairs of one device stand for two hosts, which would exchange their
// endpoints over any other channel.
func Example() {
	device := must(ibverbs.Open(""))
	defer device.Close() // and with it all that follows
	pd := must(device.AllocPD())
	cq := must(device.CreateCQ(ibverbs.CQConfig{}))
	a, b := must(pd.CreateQP(ibverbs.QPConfig{SendCQ: cq})), must(pd.CreateQP(ibverbs.QPConfig{SendCQ: cq}))
	if err := errors.Join(a.Connect(b.Endpoint(), ibverbs.ConnectConfig{}), b.Connect(a.Endpoint(), ibverbs.ConnectConfig{})); err != nil {
		log.Fatal(err)
	}

	memory := must(pd.Alloc(128, ibverbs.LocalWrite))
	outbox, inbox := memory.Slice(0, copy(memory.Bytes(), "hello")), memory.Slice(64, 128)
	must(b.PostRecv(ibverbs.Recv{ID: 1, Buffer: inbox}))
	must(a.PostSend(ibverbs.Send{ID: 2, Buffer: outbox}))

	for c, err := range cq.Completions(context.Background()) {
		if err := errors.Join(err, c.Err()); err != nil {
			log.Fatal(err)
		}
		if c.IsRecv() {
			fmt.Printf("%s\n", inbox.Bytes()[:c.Len()])
			break
		}
	}
}

// The window keeps the queue full, and says when each buffer may be filled again.
func ExampleSendWindow() {
	var qp *ibverbs.QP // connected
	ctx := context.Background()

	const slots, size = 16, 4096
	memory := must(qp.PD().Alloc(slots*size, 0))
	window := must(qp.CreateSendWindow(ibverbs.SendWindowConfig{Size: slots}))
	for i := range 1000 {
		if err := window.Ready(ctx); err != nil {
			log.Fatal(err)
		}
		slot := memory.Slice(i%slots*size, (i%slots+1)*size)
		n := copy(slot.Bytes(), fmt.Sprint("message ", i))
		must(window.Post(ctx, ibverbs.Send{Buffer: slot.Slice(0, n)}))
	}
	if err := window.Sync(ctx); err != nil {
		log.Fatal(err)
	}
}

func ExampleRecvRing() {
	var qp *ibverbs.QP

	ring := must(qp.CreateRecvRing(16, 4096))
	for message, err := range ring.Messages(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", message.Data) // valid until the next turn of the loop
	}
}

// Any number of goroutines may each wait for a request of their own.
func ExampleQP_StartSend() {
	var qp *ibverbs.QP         // connected
	var counter ibverbs.Remote // from the peer

	result := must(qp.PD().Alloc(8, ibverbs.LocalWrite))
	request := must(qp.StartSend(ibverbs.Send{Op: ibverbs.OpFetchAdd, Add: 1, Buffer: result.Buffer(), Remote: counter}))
	must(request.Wait(context.Background()))
	fmt.Println("the counter was", binary.NativeEndian.Uint64(result.Bytes()))
}
