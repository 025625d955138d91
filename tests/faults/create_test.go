//go:build linux && !nordma

package faults

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/fakeverbs"
	"github.com/genverbs/verbs/internal/rig"
)

func failure[T any](_ T, err error) error { return err }

func TestFailedConstructorNamesTheVerbAndLeavesNothing(t *testing.T) {
	fake, r := plug(t, fakeverbs.Config{Provider: fakeverbs.Unknown})
	cq := r.CQ(ibverbs.CQConfig{})
	qp, _ := r.RC()
	ud := r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD})

	for _, c := range []struct {
		verbs  []string
		create func() error
	}{
		{[]string{"ibv_open_device", "ibv_query_device"}, func() error { return failure(ibverbs.Open(emulated.Device(t))) }},
		{[]string{"ibv_alloc_pd"}, func() error { return failure(r.Device.AllocPD()) }},
		{[]string{"ibv_create_comp_channel", "ibv_create_cq"}, func() error { return failure(r.Device.CreateCQ(ibverbs.CQConfig{})) }},
		{[]string{"ibv_reg_mr"}, func() error { return failure(r.PD.Alloc(1, 0)) }},
		{[]string{"ibv_reg_mr"}, func() error { return failure(r.PD.Register(make([]byte, 1), 0)) }},
		{[]string{"ibv_reg_mr"}, func() error { return failure(r.PD.CreatePool(1, 1, 0)) }},
		{[]string{"ibv_alloc_mw"}, func() error { return failure(r.PD.AllocMW(verbs.IBV_MW_TYPE_1)) }},
		{[]string{"ibv_create_srq"}, func() error { return failure(r.PD.CreateSRQ(ibverbs.SRQConfig{})) }},
		{[]string{"ibv_create_ah"}, func() error { return failure(ud.CreateAH(ud.Endpoint(), ibverbs.Route{})) }},
		{[]string{"ibv_create_qp", "ibv_modify_qp"}, func() error { return failure(r.PD.CreateQP(ibverbs.QPConfig{SendCQ: cq})) }},
		{[]string{"ibv_reg_mr", "ibv_post_recv"}, func() error { return failure(qp.CreateRecvRing(2, 8)) }},
	} {
		for _, verb := range c.verbs {
			before, undo := emulated.Objects(), func() {}
			if verb == fakeverbs.PostRecv.String() {
				fake.Fail(fakeverbs.PostRecv, syscall.EDQUOT)
			} else {
				undo = emulated.Refuse(t, emulated.Refusal{Verb: verb, Errno: syscall.EDQUOT})
			}
			err := c.create()
			undo()
			assert.ErrorIs(t, err, syscall.EDQUOT, verb)
			assert.ErrorContains(t, err, verb)
			require.Equal(t, before, emulated.Objects(), verb)
		}
	}
}

func TestARefusedDeregistrationIsAnError(t *testing.T) {
	_, r := plug(t, fakeverbs.Config{})
	mr := r.Alloc(1, 0)
	emulated.Refuse(t, emulated.Refusal{Verb: "ibv_dereg_mr", Errno: syscall.EIO, Times: 1})
	assert.ErrorIs(t, mr.Close(), syscall.EIO)
	assert.NoError(t, mr.Close())
}

func TestNoDevice(t *testing.T) {
	emulated.SetDevices(t, 0)
	devices, err := ibverbs.Devices()
	require.NoError(t, err)
	assert.Empty(t, devices)
	_, err = ibverbs.Open("")
	assert.ErrorIs(t, err, ibverbs.ErrNoDevice)
}

func TestObjectsOfTwoDevicesDoNotMix(t *testing.T) {
	names := emulated.SetDevices(t, 2)
	a, b := rig.Open(t, names[0]), rig.Open(t, names[1])
	devices, err := ibverbs.Devices()
	require.NoError(t, err)
	const guid = 0x020000fffe000001
	assert.ElementsMatch(t, []ibverbs.DeviceInfo{{Name: names[0], GUID: guid}, {Name: names[1], GUID: guid}}, devices)

	_, err = a.PD.CreateQP(ibverbs.QPConfig{SendCQ: b.CQ(ibverbs.CQConfig{})})
	assert.ErrorIs(t, err, ibverbs.ErrInvalid)
	_, err = a.Device.CreateCQ(ibverbs.CQConfig{Channel: b.Channel(ibverbs.ChannelConfig{})})
	assert.ErrorIs(t, err, ibverbs.ErrInvalid)
}

func TestAdoptedDeviceIsLeftOpen(t *testing.T) {
	emulated.Device(t)
	objects := emulated.Objects()
	rig.CheckLeaks(t)
	list, err := verbs.GetDeviceList()
	require.NoError(t, err)
	context, err := verbs.OpenDevice(list[0])
	require.NoError(t, err)
	require.NoError(t, verbs.FreeDeviceList(list))

	device, err := ibverbs.AdoptDevice(context)
	require.NoError(t, err)
	r := rig.On(t, device)
	r.Feed(r.CQ(ibverbs.CQConfig{})).Deliver(1)
	r.Close(device)
	assert.Equal(t, objects+1, emulated.Objects(), "the context is left")
	assert.NoError(t, verbs.CloseDevice(context))
}
