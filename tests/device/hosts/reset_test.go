//go:build linux

package hosts

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
)

func TestAPacketFromBeforeAResetIsNotTheNewConnections(t *testing.T) {
	here, there := bothEnds(t)
	qp, peer := here.QP(ibverbs.QPConfig{}), there.QP(ibverbs.QPConfig{})
	here.Connect(qp, peer, ibverbs.ConnectConfig{})

	batch(t, "tc", "qdisc add dev va root netem delay 1500ms")
	here.Send(qp, ibverbs.Send{Buffer: here.Text("old")})
	time.Sleep(100 * time.Millisecond)
	for _, end := range []*ibverbs.QP{qp, peer} {
		_, err := end.Drain(here.Context())
		require.NoError(t, err)
		require.NoError(t, end.Reset())
	}
	here.Connect(qp, peer, ibverbs.ConnectConfig{})
	ring, err := peer.CreateRecvRing(4, 64)
	require.NoError(t, err)
	time.Sleep(2 * time.Second)
	batch(t, "tc", "qdisc del dev va root")

	here.Do(qp, ibverbs.Send{Buffer: here.Text("new")})
	message, err := ring.Next(here.Context())
	require.NoError(t, err)
	assert.Equal(t, "new", string(message.Data))
}
