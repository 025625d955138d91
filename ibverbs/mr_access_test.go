package ibverbs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// accessSpy is a driver with on-demand paging that records the access of each registration.
type accessSpy struct {
	driver.Device
	asked []Access
}

func (s *accessSpy) QueryDevice(attr *verbs.DeviceAttrEx) error {
	err := s.Device.QueryDevice(attr)
	attr.ODPCaps.GeneralCaps = verbs.IBV_ODP_SUPPORT
	return err
}

func (s *accessSpy) RegMR(pd *verbs.PD, memory []byte, access verbs.AccessFlags) (*verbs.MR, error) {
	s.asked = append(s.asked, Access(access))
	return s.Device.RegMR(pd, memory, access&^verbs.IBV_ACCESS_ON_DEMAND)
}

func TestOptionsOfARegionReachTheDevice(t *testing.T) {
	fake := memdev.Test(t, 1).MustAdd(t, memdev.Config{})
	opened, err := fake.Host().Open(fake.Name())
	require.NoError(t, err)
	spy := &accessSpy{Device: opened}
	device, err := newDevice(spy, true, nil)
	require.NoError(t, err)
	defer device.Close()
	pd, err := device.AllocPD()
	require.NoError(t, err)

	const access = RemoteWrite | OnDemand | RelaxedOrdering
	_, err = pd.Alloc(1, access)
	require.NoError(t, err)
	assert.Equal(t, []Access{access | LocalWrite}, spy.asked)
}

func TestAnEmptyReadOnIWARPAvoidsSTagZero(t *testing.T) {
	config, err := memdev.Like("i40iw")
	require.NoError(t, err)
	r := newMemoryRigOn(t, config)
	chain := got(r.qp(QPConfig{}).PrepareSend(Send{Op: OpRead}, Send{Op: OpRead, Remote: Remote{Key: 7}}))(r)
	assert.NotZero(t, chain.list.WRs[0].WR.RDMA().RKey)
	assert.EqualValues(t, 7, chain.list.WRs[1].WR.RDMA().RKey)
}
