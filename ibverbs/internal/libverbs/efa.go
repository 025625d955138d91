package libverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/efadv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// askEFA narrows efa's quirks to this adapter and this libefa. A provider that
// is linked into libibverbs has no library to ask, and so no SRD.
func (d *device) askEFA() {
	var attr efadv.DeviceAttr
	if d.quirks.HasSRD = efadv.QueryDevice(d.context, &attr) == nil; !d.quirks.HasSRD {
		return
	}
	d.maxRDMASize = attr.MaxRDMASize
	for capability, features := range map[efadv.DeviceCaps]quirks.Features{
		efadv.EFADV_DEVICE_ATTR_CAPS_RDMA_READ:  quirks.Read,
		efadv.EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE: quirks.Write | quirks.WriteImm,
		efadv.EFADV_DEVICE_ATTR_CAPS_RNR_RETRY:  quirks.RNRRetry,
	} {
		if attr.DeviceCaps&capability == 0 {
			d.quirks.Unreported |= features
		}
	}
	if d.refusesChannels() {
		d.quirks.Unreported |= quirks.Channels
	}
}

// refusesChannels has to try one, since efadv leaves that capability out.
func (d *device) refusesChannels() bool {
	channel, err := verbs.CreateCompChannel(d.context)
	if err != nil {
		return errors.Is(err, errors.ErrUnsupported)
	}
	defer func() { _ = verbs.DestroyCompChannel(channel) }() // nothing uses it
	cq, err := verbs.CreateCQ(d.context, 1, 0, channel, 0)
	if err == nil {
		_ = verbs.DestroyCQ(cq)
	}
	return errors.Is(err, errors.ErrUnsupported)
}

func (d *device) createEFAQP(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	if attr.QPType == driver.SRD {
		return d.createSRD(attr)
	}
	raw, err := verbs.CreateQPEx(d.context, attr)
	return driver.QP{Raw: raw, Poster: efaUD{raw}}, err
}

// createSRD makes a QP that takes the ibv_wr calls, the only way to read and write.
func (d *device) createSRD(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	attr.CompMask |= verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
	attr.SendOpsFlags |= verbs.IBV_QP_EX_WITH_SEND | verbs.IBV_QP_EX_WITH_SEND_WITH_IMM
	if d.quirks.Unreported&quirks.Read == 0 {
		attr.SendOpsFlags |= verbs.IBV_QP_EX_WITH_RDMA_READ
	}
	if d.quirks.Unreported&quirks.Write == 0 {
		attr.SendOpsFlags |= verbs.IBV_QP_EX_WITH_RDMA_WRITE | verbs.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM
	}
	raw, err := efadv.CreateQPEx(d.context, attr, &efadv.QPInitAttr{DriverQPType: efadv.EFADV_QP_DRIVER_TYPE_SRD})
	if err != nil {
		return driver.QP{}, err
	}
	ex, err := verbs.QPToQPEx(raw)
	if err != nil {
		return driver.QP{}, errors.Join(err, verbs.DestroyQP(raw))
	}
	return driver.QP{Raw: raw, Ex: ex, Poster: efaSRD{efaUD{raw}, builder{ex: ex, flags: verbs.IBV_SEND_SIGNALED}}, MaxRDMASize: d.maxRDMASize}, nil
}

// queryEFAQP leaves out the path, which the kernel refuses to be asked for.
func queryEFAQP(raw *verbs.QP, attr *verbs.QPAttr, mask verbs.QPAttrMask, init *verbs.QPInitAttr) (driver.QP, error) {
	if raw.QPType == driver.SRD {
		return driver.QP{}, fmt.Errorf("an SRD QP: %w: nothing tells which operations it was made for", errors.ErrUnsupported)
	}
	return driver.QP{Raw: raw, Poster: efaUD{raw}}, verbs.QueryQP(raw, attr, mask&^verbs.IBV_QP_AV, init)
}
