package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

func Example() {
	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = os.Args[:1]
	main()
	// Output:
	// peer 0 has 256 blocks
	// peer 1 has 256 blocks
	// peer 2 has 256 blocks
}

// devices is two of them, of which remove unplugs the second.
type devices struct {
	addresses [2]string
	contexts  [2]context.Context
	remove    func()
}

// plugIn gives Soft-RoCE devices inside rxevm, and elsewhere devices in memory.
func plugIn(t *testing.T) (d devices) {
	if os.Getenv("RXEVM_DRIVER") != "rxe" {
		for i, host := range ibverbstest.NewHosts(t, 2, ibverbstest.Latency(10*time.Microsecond)) {
			d.addresses[i], d.contexts[i], d.remove = host.Addr().String(), host.Context(t.Context()), host.RemoveDevice
		}
		return d
	}
	shell := func(script string) {
		output, err := exec.Command("sh", "-ec", script).CombinedOutput()
		require.NoError(t, err, "%s: %s", script, output)
	}
	const second = "198.51.100.1"
	shell("ip link add va type veth peer name vb; ip addr add " + second + "/24 dev va; ip link set va up; ip link set vb up; rdma link add second type rxe netdev va")
	t.Cleanup(func() { shell("ip link del va") })
	return devices{[2]string{rig.TestAddr.String(), second}, [2]context.Context{t.Context(), t.Context()}, func() { shell("rdma link delete second") }}
}

func TestItCarriesOnWhenAPeerAndThenADeviceDie(t *testing.T) {
	d, blocks := plugIn(t), make([]byte, blockSize*blockCount)
	var links [3][]link
	var ends [3][]*cm.Conn
	var memories [3][]byte
	for p := range links {
		memories[p] = make([]byte, len(blocks))
		for i, address := range d.addresses {
			l, end := connect(d.contexts[i], address, blocks, memories[p])
			t.Cleanup(func() { _, _ = l.conn.Close(), end.Close() }) // a removed device has an error to report
			links[p], ends[p] = append(links[p], l), append(ends[p], end)
		}
	}
	require.NotSame(t, links[0][0].conn.PD().Device(), links[0][1].conn.PD().Device())

	// round checks that each peer which it does not report as lost has every new block.
	round := func() []error {
		_, _ = rand.Read(blocks)
		errs := each(len(links), func(p int) error { return deliver(t.Context(), links[p], scatter()) })
		for p, err := range errs {
			for _, m := range scatter() {
				assert.True(t, err != nil || bytes.Equal(blocks[m.from*blockSize:][:blockSize], memories[p][m.to*blockSize:][:blockSize]), "peer %d, %+v", p, m)
			}
		}
		return errs
	}
	// during has a fault strike once a link has requests outstanding, and runs rounds until one has begun after it.
	during := func(busy link, fault func()) (errs []error) {
		struck, before := make(chan struct{}), busy.conn.QP().Stats().Send.Posted
		rounds := rig.Go(t, func() error {
			for last := false; !last; {
				select {
				case <-struck:
					last = true
				default:
				}
				errs = round()
				assert.NoError(t, errs[0])
				assert.NoError(t, errs[2])
			}
			return nil
		})
		(&rig.Rig{T: t}).Soon("a post", func() bool { return busy.conn.QP().Stats().Send.Posted > before })
		fault()
		close(struck)
		require.NoError(t, rounds.Wait())
		return errs
	}

	assert.Equal(t, make([]error, 3), round())
	for _, l := range links[0] {
		assert.EqualValues(t, blockCount/2, l.conn.QP().Stats().Send.Completed, "each device has its share")
	}
	errs := during(links[1][0], func() {
		for _, end := range ends[1] {
			assert.NoError(t, end.Close())
		}
	})
	assert.ErrorContains(t, errs[1], "no link is left")
	during(links[0][1], d.remove)
	assert.ErrorIs(t, links[0][1].conn.Err(), cm.ErrDeviceRemoved)
	assert.NoError(t, links[0][0].conn.Err())
}

func TestItIsShort(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	assert.Less(t, bytes.Count(source, []byte("\n")), 150)
}
