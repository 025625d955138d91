package ibverbs_test

import (
	"context"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

// Ask what a device can do, not which device it is.
func ExampleDevice() {
	host := must(ibverbstest.NewNetwork().AddHost(ibverbstest.Provider("siw")))
	device := must(host.Open())
	defer device.Close()

	fmt.Println(device.Name(), must(device.Port(0)).Attr.State)
	fmt.Println("reads:", device.Supports(ibverbs.FeatureRead) == nil)
	fmt.Println("atomics:", device.Supports(ibverbs.FeatureAtomics) == nil)
	// Output:
	// mem0 IBV_PORT_ACTIVE
	// reads: true
	// atomics: false
}

func ExampleDevice_Events() {
	host := must(ibverbstest.NewNetwork().AddHost())
	device := must(host.Open())
	defer device.Close()

	host.SetLink(false)
	for event, err := range device.Events(context.Background()) {
		orExit(err)
		if event.Type == verbs.IBV_EVENT_PORT_ERR {
			fmt.Println("port", event.Port, "is down")
			break
		}
	}
	// Output: port 1 is down
}

// Each side sends its endpoint to the other by any means, such as TCP.
func ExampleEndpoint() {
	pd := pdInMemory()
	defer pd.Device().Close()
	local, peer := newQP(pd, ibverbs.QPConfig{}), newQP(pd, ibverbs.QPConfig{})

	wire := must(peer.Endpoint().MarshalBinary())

	var endpoint ibverbs.Endpoint
	orExit(endpoint.UnmarshalBinary(wire))
	orExit(local.Connect(endpoint, ibverbs.ConnectConfig{}))
	fmt.Println(endpoint.GID, must(local.State()))
	// Output: 192.0.2.1 IBV_QPS_RTS
}

// A UD queue pair needs no connection: each send names its destination.
func ExampleAH() {
	pd := pdInMemory()
	defer pd.Device().Close()
	datagrams := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD, QKey: 7}
	local, peer := newQP(pd, datagrams), newQP(pd, datagrams)
	ring := must(peer.CreateRecvRing(4, 256))

	to := must(local.CreateAH(peer.Endpoint(), ibverbs.Route{}))
	must(local.PostSend(ibverbs.Send{To: to, Inline: []byte("anyone there?")}))

	message := must(ring.Next(context.Background()))
	fmt.Printf("%s: %s\n", message.Source(), message.Payload())
	// Output: 192.0.2.1: anyone there?
}
