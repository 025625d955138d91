package main

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
)

// Inside rxevm it uses the real device, which has the same address.
func TestRun(t *testing.T) {
	if os.Getenv("RXEVM_DEVICE") != "" {
		check(t)
		return
	}
	for _, provider := range []string{"rxe", "siw"} {
		synctest.Test(t, func(t *testing.T) {
			ibverbstest.Install(t, ibverbstest.Provider(provider))
			check(t)
			synctest.Wait() // gRPC closes connections in the background
		})
	}
}

func check(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), "192.0.2.1", &out); err != nil {
		t.Fatal(err)
	}
	if want := "echoed 1\nechoed 32\nechoed 1024\nechoed 32768\nechoed 1048576\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestACallKeepsToItsTimeoutWhenThePeerVanishes(t *testing.T) {
	for _, provider := range []string{"rxe", "siw"} {
		synctest.Test(t, func(t *testing.T) {
			hosts := ibverbstest.NewHosts(t, 2, ibverbstest.Provider(provider))
			defer time.Sleep(2 * time.Minute) // connections close in the background
			client := connect(t, hosts[0], hosts[1])
			hosts[0].SetReachable(false)

			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err := pb.NewTestServiceClient(client).EmptyCall(ctx, &pb.Empty{})
			_ = client.Close()
			if took := time.Since(start); status.Code(err) != codes.DeadlineExceeded || took > time.Second {
				t.Errorf("the call and Close took %v, and gave %v", took, err)
			}
		})
	}
}

// connect returns a client that has made a call.
func connect(t *testing.T, serverHost, clientHost *ibverbstest.Host) *grpc.ClientConn {
	listener, err := rdmanet.Listen(serverHost.Context(t.Context()), "192.0.2.1:1")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterTestServiceServer(server, echo{})
	go server.Serve(listener) //nolint:errcheck // If it fails, so does the call.
	t.Cleanup(server.Stop)

	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return new(rdmanet.Dialer).Dial(clientHost.Context(ctx), address)
	}
	client, err := grpc.NewClient("192.0.2.1:1", grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		err = call(t.Context(), pb.NewTestServiceClient(client), new(strings.Builder))
	}
	if err != nil {
		t.Fatal(err)
	}
	return client
}
