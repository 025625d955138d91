// Transfer moves scattered blocks to three peers over two devices, and carries on when a peer or
// a device dies. Give it an IP address of each device, or none to use devices in memory.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
)

const blockSize, blockCount = 4096, 256

// move copies one of our blocks to one of a peer's.
type move struct{ from, to int }

// link is a connection to a peer over one device.
type link struct {
	conn   *cm.Conn
	ours   *ibverbs.MR
	theirs ibverbs.Remote
}

// offer is a peer's side. It lets one sender write its memory, and closes the listener.
func offer(ctx context.Context, listener *cm.Listener, memory []byte) *cm.Conn {
	defer listener.Close()
	conn := must(must(listener.Next(ctx)).Open(cm.Config{}))
	region := must(conn.PD().Register(memory, ibverbs.RemoteWrite))
	check(conn.Establish(ctx, must(region.Remote().MarshalBinary())))
	return conn
}

// connect joins our memory to that of a peer, which for this example is in the same process.
// The same memory can be registered with any number of devices, and outlives them.
func connect(ctx context.Context, address string, ours, theirs []byte) (l link, peer *cm.Conn) {
	listener, accepted := must(cm.Listen(ctx, net.JoinHostPort(address, "0"))), make(chan *cm.Conn)
	target := listener.Addr().String()
	go func() { accepted <- offer(ctx, listener, theirs) }()
	l.conn = must(cm.Dial(ctx, target))
	l.ours = must(l.conn.PD().Register(ours, 0))
	check(l.theirs.UnmarshalBinary(l.conn.PrivateData()[:21])) // the rest is padding
	return l, <-accepted
}

// write returns when the device has finished with every block, whether or not all arrived.
func (l link) write(ctx context.Context, moves []move) error {
	writes := make([]ibverbs.Send, len(moves))
	for i, m := range moves {
		from, to := m.from*blockSize, m.to*blockSize
		writes[i] = ibverbs.Send{Op: ibverbs.OpWrite, Buffer: l.ours.Slice(from, from+blockSize), Remote: l.theirs.Slice(to, to+blockSize)}
	}
	batch, err := l.conn.QP().StartBatch(ctx, writes...) // it waits for room
	if batch != nil {
		_, failure := batch.Wait(context.WithoutCancel(ctx)) // a dead peer or device ends this too
		err = errors.Join(err, failure)
	}
	return err
}

// deliver shares the moves among a peer's links. The share of one that fails goes to the others.
func deliver(ctx context.Context, links []link, moves []move) (err error) {
	for links = slices.Clone(links); len(moves) > 0; {
		if len(links) == 0 {
			return fmt.Errorf("no link is left: %w", err)
		}
		shares := slices.Collect(slices.Chunk(moves, (len(moves)+len(links)-1)/len(links)))
		failures := each(len(shares), func(i int) error { return links[i].write(ctx, shares[i]) })
		moves = nil
		for i, failure := range slices.Backward(failures) {
			if failure != nil {
				err, moves, links = failure, append(moves, shares[i]...), slices.Delete(links, i, i+1)
			}
		}
	}
	return nil
}

// each runs n calls side by side, and returns their errors.
func each(n int, call func(i int) error) []error {
	var calls sync.WaitGroup
	errs := make([]error, n)
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

// scatter returns a move for every block, of which no two in a row are neighbours at the peer.
func scatter() (moves []move) {
	for i := range blockCount {
		moves = append(moves, move{i, i * 37 % blockCount})
	}
	return moves
}

func main() {
	ctx, blocks := context.Background(), make([]byte, blockSize*blockCount)
	_, _ = rand.Read(blocks)
	addresses, contexts := os.Args[1:], []context.Context{ctx, ctx}
	if len(addresses) == 0 {
		network := ibverbstest.NewNetwork()
		for i := range contexts {
			host := must(network.AddHost())
			addresses, contexts[i] = append(addresses, host.Addr().String()), host.Context(ctx)
		}
	} else if len(addresses) != len(contexts) {
		log.Fatal("usage: transfer [ADDRESS ADDRESS]")
	}
	peers := make([][]link, 3)
	for p := range peers {
		memory := make([]byte, len(blocks))
		for i, address := range addresses {
			l, peer := connect(contexts[i], address, blocks, memory)
			defer peer.Close()
			defer l.conn.Close()
			peers[p] = append(peers[p], l)
		}
	}
	for p, err := range each(len(peers), func(p int) error { return deliver(ctx, peers[p], scatter()) }) {
		if err != nil {
			fmt.Printf("peer %d is lost: %v\n", p, err)
		} else {
			fmt.Printf("peer %d has %d blocks\n", p, blockCount)
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
