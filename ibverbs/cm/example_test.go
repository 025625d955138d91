package cm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// inMemory returns contexts for hosts at 192.0.2.1 and 192.0.2.2. On a machine
// with an RDMA device, any context does.
func inMemory(network *ibverbstest.Network) (first, second context.Context) {
	return must(network.AddHost()).Context(context.Background()), must(network.AddHost()).Context(context.Background())
}

// say sends a message and waits for its completion. A connection needs no handle.
func say(ctx context.Context, qp *ibverbs.QP, to *ibverbs.AH, text string) {
	memory := must(qp.PD().Register([]byte(text), 0))
	defer memory.Close()
	must(must(qp.StartSend(ibverbs.Send{Buffer: memory.Buffer(), To: to})).Wait(ctx))
}

// A server receives messages until its client hangs up.
func Example() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	server, client := inMemory(network)

	config := cm.ListenConfig{Config: cm.Config{RecvRing: cm.RingConfig{Count: 8, Size: 1024}}}
	listener := must(config.Listen(server, ":7471"))
	defer listener.Close()

	go func() {
		dialer := cm.Dialer{DialTimeout: 10 * time.Second}
		conn := must(dialer.Dial(client, "192.0.2.1:7471"))
		defer conn.Close()
		say(client, conn.QP(), nil, "hello")
	}()

	conn := must(listener.Accept(server))
	defer conn.Close()
	for {
		message, err := conn.RecvRing().Next(server)
		if err != nil {
			fmt.Println(conn.Err())
			return
		}
		fmt.Printf("%s from %v\n", message.Data, conn.RemoteAddr().Addr())
		if err := message.Release(); err != nil {
			log.Print(err)
		}
	}
	// Output:
	// hello from 192.0.2.2
	// peer disconnected
}

// A server reads a client's private data, and turns it away with a reason.
func ExampleRequest_Reject() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	server, client := inMemory(network)

	listener := must(cm.Listen(server, ":7471"))
	defer listener.Close()
	go func() {
		request := must(listener.Next(server))
		version := bytes.TrimRight(request.PrivateData(), "\x00")
		if err := request.Reject(fmt.Appendf(nil, "%s is too old", version)); err != nil {
			log.Print(err)
		}
	}()

	_, err := new(cm.Dialer).DialFunc(client, "192.0.2.1:7471", func(*cm.Conn) ([]byte, error) { return []byte("v1"), nil })
	if rejection, ok := errors.AsType[*cm.RejectError](err); ok {
		fmt.Println(rejection)
	}
	// Output: connection rejected: "v1 is too old"
}

// A client sends a datagram to a server's address, and the server replies.
func ExamplePacketConfig_Dial() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	server, client := inMemory(network)
	config := cm.PacketConfig{RecvRing: cm.RingConfig{Count: 8, Size: ibverbs.GRHSize + 1024}}

	service := must(config.Listen(server, "192.0.2.1:7174"))
	defer service.Close()
	conn, peer, err := config.Dial(client, "192.0.2.1:7174")
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()
	say(client, conn.QP(), peer, "ping")

	question := must(service.RecvRing().Next(server))
	back := must(service.QP().CreateReplyAH(question.Completion, question.Data))
	defer back.Close()
	say(server, service.QP(), back, "pong")

	answer := must(conn.RecvRing().Next(client))
	fmt.Printf("%s %s\n", question.Data[ibverbs.GRHSize:], answer.Data[ibverbs.GRHSize:])
	// Output: ping pong
}

// One host sends to a multicast group that another has joined.
func ExamplePacketConn_Join() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	first, second := inMemory(network)
	address := netip.MustParseAddr("239.1.2.3")

	config := cm.PacketConfig{RecvRing: cm.RingConfig{Count: 8, Size: ibverbs.GRHSize + 1024}}
	member := must(config.Listen(first, "192.0.2.1:0"))
	defer member.Close()
	must(member.Join(first, address))

	sender := must(cm.ListenPacket(second, "192.0.2.2:0"))
	defer sender.Close()
	say(second, sender.QP(), must(sender.JoinSendOnly(second, address)).AH(), "to all")

	fmt.Printf("%s\n", must(member.RecvRing().Next(first)).Data[ibverbs.GRHSize:])
	// Output: to all
}
