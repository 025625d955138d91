//go:build linux

package cm

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/cm"
)

// These have an outage of the cable between two devices, or of a host at its end.
func TestOutages(t *testing.T) {
	if w := beginUnchecked(t); os.Getenv(freshVariable) == "" {
		w.rerunOnTwoDevices()
		return
	}
	if !overTCP(t) { // which has no QP numbers in its handshake
		// These come first, while this process has not opened the device that they replace.
		t.Run("the dialler restarts", diallerRestarts)
		t.Run("the listener restarts", listenerRestarts)
	}
	t.Run("the notice of the end is lost", noticeOfTheEndIsLost)
	t.Run("the neighbour entry fails", neighbourEntryFails)
}

// cut loses what the devices send. Soft-iWARP's TCP stays on the loopback interface.
func (w world) cut() (mend func()) {
	links := []string{"jumbo", "plain"}
	if overTCP(w.T) {
		links = []string{"lo"}
	}
	for _, link := range links {
		w.run("tc qdisc add dev " + link + " root netem loss 100%")
	}
	return func() {
		for _, link := range links {
			w.run("tc qdisc delete dev " + link + " root")
		}
	}
}

func noticeOfTheEndIsLost(t *testing.T) {
	w := beginUnchecked(t)
	listener := w.listen(jumbo)
	var peers []*cm.Conn
	var ends []func() error
	for _, end := range []func(*cm.Conn) error{(*cm.Conn).Close, (*cm.Conn).Disconnect, func(c *cm.Conn) error { return c.PD().Close() }} {
		for _, byListener := range []bool{false, true} {
			conn, peer := w.pair(listener, from(plain), listener.Addr().String())
			if byListener {
				conn, peer = peer, conn
			}
			peers, ends = append(peers, peer), append(ends, func() error { return end(conn) })
		}
	}
	mend := w.cut()
	for _, end := range ends {
		assert.NoError(t, end())
	}
	time.Sleep(100 * time.Millisecond)
	for _, peer := range peers {
		assert.NoError(t, peer.Err(), "the notice was not lost")
	}
	mend()
	for i, peer := range peers {
		assert.ErrorIs(t, w.ended(peer), cm.ErrDisconnected, i)
	}
}

func neighbourEntryFails(t *testing.T) {
	w := beginUnchecked(t)
	listener := w.listen(jumbo)
	client, server := w.pair(listener, from(plain), listener.Addr().String())
	w.run("ip neighbour replace " + jumbo + " lladdr 02:00:00:00:00:01 dev plain")
	w.run("ip neighbour delete " + jumbo + " dev plain")
	// Events come in order, so this connection's follow the neighbour's.
	w.pair(listener, from(plain), listener.Addr().String())
	assert.NoError(t, client.Err())
	w.carries(client, server)
}

const (
	roleVariable = "VERBS_TEST_ROLE"
	restartPort  = ":7480"
	// lostConnections is how many the other end still has after a restart.
	lostConnections = 8
)

// playRole is a program on the device "plain", which makes or takes connections
// and then waits to be killed. It prints how many tries its first dial took.
func playRole(role string) error {
	ctx := context.Background()
	if role == "listener" {
		listener, err := cm.Listen(ctx, plain+restartPort)
		for fmt.Println(0); err == nil; {
			_, err = listener.Accept(ctx)
		}
		return err
	}
	var tries [lostConnections]int
	dialer := from(plain)
	for i := range tries {
		if _, err := dialer.DialFunc(ctx, jumbo+restartPort, func(*cm.Conn) ([]byte, error) {
			tries[i]++
			return nil, nil
		}); err != nil {
			return err
		}
	}
	fmt.Println(tries[0])
	time.Sleep(time.Hour)
	return nil
}

// boot starts a role on a new device, and returns what it printed. When its power
// fails, nothing more leaves its host.
func (w world) boot(role string) (printed int, powerFails func()) {
	w.progressed()
	w.run("rdma link delete plain")
	w.addDevice("plain", "plain")
	cmd := exec.CommandContext(w.ctx, os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	output, err := cmd.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	kill := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	w.Cleanup(kill)
	_, err = fmt.Fscan(bufio.NewReader(output), &printed)
	require.NoError(w, err)
	return printed, func() {
		defer w.cut()()
		kill()
	}
}

func diallerRestarts(t *testing.T) {
	w := beginUnchecked(t)
	listener, err := cm.Listen(w.ctx, jumbo+restartPort)
	w.own(listener, err)
	accepted := make(chan *cm.Conn, 2*lostConnections)
	go func() {
		for {
			conn, err := listener.Accept(w.ctx)
			if err != nil {
				return
			}
			accepted <- conn
		}
	}()
	take := func() (conns []*cm.Conn) {
		for range lostConnections {
			conns = append(conns, <-accepted)
			w.own(conns[len(conns)-1], nil)
		}
		return conns
	}
	_, powerFails := w.boot("dialler")
	old := take()
	powerFails()
	assert.NoError(t, old[0].Err())

	tries, _ := w.boot("dialler")
	assert.Greater(t, tries, lostConnections, "each of the old QP numbers was stale")
	assert.NoError(t, w.do(take()[0], ibverbs.Send{Op: ibverbs.OpWrite}))
	assert.ErrorIs(t, w.ended(old[0]), cm.ErrDisconnected)
}

func listenerRestarts(t *testing.T) {
	w, dialer := beginUnchecked(t), from(jumbo)
	w.run("ip link set jumbo mtu 1500") // so that it can dial the other
	_, powerFails := w.boot("listener")
	old, err := dialer.Dial(w.ctx, plain+restartPort)
	w.own(old, err)
	powerFails()

	w.boot("listener")
	conn, err := dialer.Dial(w.ctx, plain+restartPort)
	w.own(conn, err)
	assert.NoError(t, w.do(conn, ibverbs.Send{Op: ibverbs.OpWrite}))
	assert.ErrorIs(t, w.ended(old), cm.ErrDisconnected, "it had the new QP's number")
}
