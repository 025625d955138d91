//go:build linux

package cm

import (
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/tests/internal/rig"
)

// flows connects two flows through a listener.
func (w world) flows(listener *cm.Listener, address string, config cm.Config) (client, server *flow) {
	w.Helper()
	dial := rig.Go(w.T, func() (err error) {
		client, err = dialFlow(w.ctx, address, config)
		return err
	})
	server, err := acceptFlow(w.ctx, listener, config)
	w.own(server, err)
	err = dial.Wait()
	w.own(client, err)
	return client, server
}

// load runs flows until they fail. It returns when all are in mid-transfer,
// with a wait for their end that checks their books.
func (w world) load(flows ...*flow) (wait func()) {
	w.Helper()
	var calls []*rig.Call
	for _, f := range flows {
		calls = append(calls, rig.Go(w.T, func() error { return f.run(w.ctx, endless) }))
	}
	for _, f := range flows {
		w.eventually("traffic", func() bool { return f.completions.Load() > 100 })
	}
	return func() {
		w.Helper()
		for _, call := range calls {
			require.NoError(w, call.Wait())
		}
	}
}
