package ibverbs_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/ibverbstest"
	"github.com/genverbs/verbs/internal/rig"
)

// The tests of the promise that need no injected fault are in internal/conformance.

func onHost(t *testing.T, host *ibverbstest.Host) *rig.Rig {
	device, err := host.Open()
	require.NoError(t, err)
	return rig.On(t, device)
}

// inBubble runs a test on a new host, with time that passes at once.
func inBubble(t *testing.T, provider string, test func(*testing.T, *ibverbstest.Host, *rig.Rig)) {
	synctest.Test(t, func(t *testing.T) {
		host := ibverbstest.NewHosts(t, 1, ibverbstest.Provider(provider))[0]
		test(t, host, onHost(t, host))
	})
}

// cable connects a QP to one on another host, and returns a write to that.
func cable(t *testing.T, here *rig.Rig, host *ibverbstest.Host) (qp *ibverbs.QP, far *ibverbstest.Host, write ibverbs.Send, target []byte) {
	far, err := host.Network().AddHost()
	require.NoError(t, err)
	there := onHost(t, far)
	qp, inbox := here.QP(ibverbs.QPConfig{}), there.Text(".....")
	here.Connect(qp, there.QP(ibverbs.QPConfig{}), ibverbs.ConnectConfig{})
	return qp, far, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: here.Text("hello"), Remote: inbox.Remote()}, inbox.Bytes()
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}
