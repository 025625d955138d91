package cm_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
)

// closesOnWait closes a PacketConn when a call begins to wait, once its answer is there too.
type closesOnWait struct {
	context.Context
	p *cm.PacketConn
}

func (c closesOnWait) Done() <-chan struct{} {
	synctest.Wait()
	_ = c.p.Close() // the test's cleanup gets the same result
	return nil
}

func TestCloseAsAJoinIsAnswered(t *testing.T) {
	onRoCE(t, func(w *world) {
		for range 20 { // select takes either
			p := w.listenPacket(w.client, 0)
			_, err := p.Join(closesOnWait{w.Context(), p}, group)
			require.ErrorIs(w, err, net.ErrClosed)
		}
	})
}

func TestAGroupOfAFailedDeviceCloses(t *testing.T) {
	onRoCE(t, func(w *world) {
		g := w.joined(w.listenPacket(w.client, 0).Join(w.Context(), group))
		w.client.Fail()
		synctest.Wait()
		assert.NoError(w, g.Close())
	})
}
