package ibverbs_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// fabric opens a device on each of some InfiniBand ports.
func fabric(t *testing.T, ports ...memdev.InfiniBand) (sites []*site) {
	network := memdev.Test(t, 1)
	for _, port := range ports {
		sites = append(sites, openSite(t, network.MustAdd(t, memdev.Config{InfiniBand: &port})))
	}
	return sites
}

// ipoib is an interface of a device's port.
func ipoib(d *memdev.Device, index int, name string, flags net.Flags) net.Interface {
	gid := d.GIDs()[0].GID.Raw()
	return net.Interface{Index: index, Name: name, Flags: flags, HardwareAddr: append([]byte{0, 0, 0, byte(index)}, gid[:]...)}
}

func (s *site) reaches(config ibverbs.QPConfig, far *site, farConfig ibverbs.QPConfig) error {
	qp := s.qp(config)
	s.connect(qp, far.qp(farConfig))
	return s.do(qp, ibverbs.Send{Op: ibverbs.OpWrite})
}

func TestADefaultQPIsInAPartitionOfFullMembership(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenant, manager := memdev.InfiniBand{PKeys: []uint16{0x7fff, 0, 0x8001}}, memdev.InfiniBand{}
		sites, none := fabric(t, tenant, tenant, manager), ibverbs.QPConfig{}
		require.NoError(t, sites[0].reaches(none, sites[1], none))
		require.Error(t, sites[0].reaches(none, sites[2], none))
		require.NoError(t, sites[0].reaches(ibverbs.QPConfig{GIDIndex: new(0)}, sites[2], none), "chosen by hand")

		require.NoError(t, sites[0].mem.SetPKeys(0x7fff))
		synctest.Wait()
		assert.NoError(t, sites[0].reaches(none, sites[2], none), "with no full membership left")
	})
}

func TestSourceBringsItsInterfacesPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sites := fabric(t, memdev.InfiniBand{PKeys: []uint16{0xffff, 0x0002, 0x8001, 0x8002}}, memdev.InfiniBand{PKeys: []uint16{0x0002}})
		s, system := sites[0], memdev.System{LinkAddrs: map[string][]netip.Addr{"ib0": ipAddrs("10.0.0.7"), "ib0.8002": ipAddrs("10.2.0.7")}}
		files := map[string]string{}
		for i, name := range []string{"ib0", "ib0.8002", "ib0.8003"} {
			system.Links = append(system.Links, ipoib(s.mem, i+1, name, net.FlagUp))
			files["net/"+name+"/pkey"] = fmt.Sprintf("%#x", []int{0xffff, 0x8002, 0x8003}[i])
		}
		system.Files = sysfsOf(files)
		s.mem.Host().SetSystem(system)
		for source, reaches := range map[ibverbs.Source]bool{
			{}: false, {Interface: "ib0"}: false, {Interface: "ib0.8002"}: true, {Addr: netip.MustParseAddr("10.2.0.7")}: true,
		} {
			assert.Equal(t, reaches, s.reaches(ibverbs.QPConfig{Source: source}, sites[1], ibverbs.QPConfig{}) == nil, "%v", source)
		}
		_, err := s.tryQP(ibverbs.QPConfig{Source: ibverbs.Source{Interface: "ib0.8003"}})
		require.ErrorIs(t, err, ibverbs.ErrNoAddress)
		assert.ErrorContains(t, err, "partition 0x8003")
	})
}

func TestOpenTakesInfiniBandWhoseIPoIBIsDown(t *testing.T) {
	host := memdev.Test(t, 1).AddHost()
	infiniBand, err := host.AddDevice(memdev.Config{InfiniBand: &memdev.InfiniBand{}})
	require.NoError(t, err)
	_, err = host.AddDevice(memdev.Config{})
	require.NoError(t, err)
	host.SetSystem(memdev.System{Links: []net.Interface{ipoib(infiniBand, 1, "ib0", 0)}})
	d, err := openOnHost(host, "")
	require.NoError(t, err)
	assert.Equal(t, infiniBand.Name(), d.Name())
	assert.NoError(t, d.Close())
}

func TestQPsReachEachOtherThroughARouter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sites, none := fabric(t, memdev.InfiniBand{Subnet: 1}, memdev.InfiniBand{Subnet: 1}, memdev.InfiniBand{Subnet: 2}), ibverbs.QPConfig{}
		for _, far := range sites[1:] {
			require.NoError(t, sites[0].reaches(none, far, none))
			ud := ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}
			asker, answerer := sites[0].qp(ud), far.qp(ud)
			c, received := sites[0].ask(asker, answerer.Endpoint(), ibverbs.Route{}, answerer)
			reply, err := answerer.CreateReplyAH(c, received)
			require.NoError(t, err)
			far.deliver(answerer, reply, asker)
		}
		assert.NoError(t, sites[0].reaches(none, sites[1], ibverbs.QPConfig{GIDIndex: new(0)}), "in one subnet, with and without a FLID")
	})
}

func TestAnEmptySlotOfInfiniBandIsNoGID(t *testing.T) {
	s := fabric(t, memdev.InfiniBand{})[0]
	require.NoError(t, s.mem.SetGIDs(s.mem.GIDs()[0], memdev.GID(1, netip.MustParseAddr("fe80::"), verbs.IBV_GID_TYPE_IB)))
	port, err := s.device.Port(1)
	require.NoError(t, err)
	assert.Len(t, port.GIDs, 1)
	_, err = s.tryQP(ibverbs.QPConfig{GIDIndex: new(1)})
	assert.ErrorIs(t, err, ibverbs.ErrInvalid)
}
