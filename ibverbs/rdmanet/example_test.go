package rdmanet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
)

func Example() {
	// On a machine with an RDMA device, any context does.
	network := ibverbstest.NewNetwork()
	defer network.Close()
	ctx := must(network.AddHost()).Context(context.Background())

	listener := must(rdmanet.Listen(ctx, "192.0.2.1:7471"))
	defer listener.Close()
	client := must(rdmanet.Dial(ctx, "192.0.2.1:7471"))
	defer client.Close()
	server := must(listener.Accept())
	defer server.Close()

	must(io.WriteString(client, "hello over RDMA"))
	if err := client.CloseWrite(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", must(io.ReadAll(server)))
	// Output: hello over RDMA
}

// An HTTP server differs from one on TCP in its listener, and a client in its dialer.
func ExampleDialer_DialContext() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	ctx := must(network.AddHost()).Context(context.Background())

	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "you asked for ", r.URL.Path)
	})}
	go server.Serve(must(rdmanet.Listen(ctx, "192.0.2.1:8080"))) //nolint:errcheck // If it fails, so does the request.
	defer server.Close()

	dialer := &rdmanet.Dialer{DialTimeout: 10 * time.Second}
	client := &http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	defer client.CloseIdleConnections()
	response, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://192.0.2.1:8080/index", nil)))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	fmt.Printf("%s\n", must(io.ReadAll(response.Body)))
	// Output: you asked for /index
}

// Write returns before the data has arrived. Close says whether it has.
func ExampleConn_Close() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	server, client := must(network.AddHost()), must(network.AddHost())
	listener := must(rdmanet.Listen(server.Context(context.Background()), ":7471"))
	defer listener.Close()
	conn := must(rdmanet.Dial(client.Context(context.Background()), "192.0.2.1:7471"))
	defer must(listener.Accept()).Close()

	server.SetReachable(false)
	must(io.WriteString(conn, "commit"))
	if err := conn.Close(); errors.Is(err, rdmanet.ErrUnacknowledged) {
		fmt.Println("the peer may not have it")
	}
	server.SetReachable(true)
	// Output: the peer may not have it
}

// With TCPFallback, one listener serves clients with and without RDMA.
func ExampleIsRDMA() {
	network := ibverbstest.NewNetwork()
	defer network.Close()
	ctx := must(network.AddHost()).Context(context.Background())

	config := rdmanet.ListenConfig{TCPFallback: true}
	listener := must(config.Listen(ctx, "127.0.0.1:0"))
	defer listener.Close()
	greet := func() {
		conn := must(listener.Accept())
		defer conn.Close()
		fmt.Println("RDMA:", rdmanet.IsRDMA(conn))
	}

	defer must(rdmanet.Dial(ctx, listener.Addr().String())).Close()
	greet()
	defer must(net.Dial("tcp", listener.Addr().String())).Close()
	greet()
	// Output:
	// RDMA: true
	// RDMA: false
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
