package address

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

var home = netip.MustParseAddr("10.0.0.1")

// host is a RoCE port and its interface, which tests change at will.
type host struct {
	driver.Identity
	ns      namespace
	entries []verbs.GIDEntry
	queries int
}

type namespace struct {
	driver.System
	name  string
	addrs []netip.Addr
	dumps int
	down  bool
}

func newHost() (*host, *Table) {
	h := &host{ns: namespace{name: "eth0", addrs: []netip.Addr{home}}}
	h.place(1)
	return h, New(h, 1)
}

func (h *host) place(index uint32) {
	h.entries = []verbs.GIDEntry{{GID: Raw(home), GIDIndex: index, PortNum: 1, GIDType: verbs.IBV_GID_TYPE_ROCE_V2, NdevIfindex: 2}}
}

func (*host) Name() string                   { return "test0" }
func (*host) Transport() verbs.TransportType { return verbs.IBV_TRANSPORT_IB }
func (h *host) System() driver.System        { return &h.ns }

func (h *host) QueryPort(_ uint8, attr *verbs.PortAttr) error {
	h.queries++
	attr.State, attr.LinkLayer = verbs.IBV_PORT_ACTIVE, verbs.IBV_LINK_LAYER_ETHERNET
	return nil
}

func (h *host) QueryGIDs(uint8, *verbs.PortAttr) ([]verbs.GIDEntry, error) {
	h.queries++
	return h.entries, nil
}

func (n *namespace) Interfaces() ([]net.Interface, error) {
	n.dumps++
	flags := net.FlagUp
	if n.down {
		flags = 0
	}
	return []net.Interface{{Index: 2, Name: n.name, Flags: flags}}, nil
}

func (n *namespace) Addrs(*net.Interface) ([]netip.Addr, error) {
	n.dumps++
	return n.addrs, nil
}

// connect does what a QP does, and counts its losses.
func connect(t *testing.T, table *Table, want Want) (b *Binding, losses *int) {
	o, err := table.Choose(want)
	require.NoError(t, err)
	path, err := o.Path(home, 0, Route{})
	require.NoError(t, err)
	b, losses = new(Binding), new(int)
	require.NoError(t, b.Bind(&o, &path, func() { *losses++ }))
	require.NoError(t, b.Confirm())
	return b, losses
}

func TestAConnectionTakesFourQueriesAndNoDump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, table := newHost()
		for range 100 {
			b, _ := connect(t, table, Want{})
			b.Release()
		}
		assert.Equal(t, 400, h.queries)
		assert.Equal(t, 2, h.ns.dumps)
		assert.Empty(t, table.bindings)
	})
}

func TestTheInterfacesAreReadAgain(t *testing.T) {
	for name, change := range map[string]func(*host, *Table) Want{
		"after an event":    func(_ *host, table *Table) Want { table.Changed(1); return Want{} },
		"with another GID":  func(h *host, _ *Table) Want { h.place(5); return Want{} },
		"when they are old": func(*host, *Table) Want { time.Sleep(viewLife + 1); return Want{} },
		"before a refusal":  func(*host, *Table) Want { return Want{Source: Source{Interface: "renamed"}} },
	} {
		synctest.Test(t, func(t *testing.T) {
			h, table := newHost()
			connect(t, table, Want{})
			h.ns.name = "renamed"
			o, err := table.Choose(change(h, table))
			require.NoError(t, err, name)
			assert.Equal(t, "renamed", o.GID.Interface, name)
		})
	}
}

func TestAFailoverOfABondLosesABindingOnce(t *testing.T) {
	h, table := newHost()
	old, losses := connect(t, table, Want{})
	reset, resetLosses := connect(t, table, Want{})
	reset.Reset()
	h.place(2)
	fresh, freshLosses := connect(t, table, Want{})
	table.Changed(1)
	table.Changed(1)
	assert.Equal(t, []int{1, 0, 0}, []int{*losses, *resetLosses, *freshLosses})
	require.ErrorIs(t, old.Lost(), errs.ErrAddressGone)
	assert.ErrorContains(t, old.Lost(), "failover")
	assert.NoError(t, fresh.Lost())
	assert.NoError(t, reset.Lost())
}

func TestSettleWaitsOnlyForAnAddressThatIsLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settle := func(b *Binding, limit, want time.Duration) error {
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			start := time.Now()
			err := b.Settle(ctx)
			assert.Equal(t, want, time.Since(start))
			return err
		}
		h, table := newHost()
		staying, _ := connect(t, table, Want{})
		leaving, losses := connect(t, table, Want{})
		require.NoError(t, settle(staying, time.Hour, 0))

		h.ns.addrs = nil
		table.Changed(1)
		foreign, _ := connect(t, table, Want{GIDIndex: new(1)})
		require.NoError(t, settle(foreign, time.Hour, 0), "it never had an interface here")
		require.NoError(t, settle(leaving, time.Second, time.Second))
		require.NoError(t, settle(leaving, time.Hour, tableLag-time.Second))

		h.entries = nil
		require.ErrorIs(t, settle(leaving, time.Hour, 0), errs.ErrAddressGone)
		table.Changed(1)
		assert.Equal(t, 1, *losses, "the holder is still told")

		table.Close()
		h.queries = 0
		require.ErrorIs(t, staying.Settle(t.Context()), errs.ErrAddressGone)
		assert.Zero(t, h.queries, "of a closed device")
	})
}

func TestABindingSeesItsLinkGoDownBeforeThePort(t *testing.T) {
	h, table := newHost()
	binding, _ := connect(t, table, Want{})
	assert.False(t, binding.LinkIsDown())
	h.ns.down = true
	assert.True(t, binding.LinkIsDown())
	assert.False(t, new(Binding).LinkIsDown())
}
