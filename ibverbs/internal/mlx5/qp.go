package mlx5

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (d *device) CreateQP(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	qp := &queuePair{
		sendCQ: lookUp[completionQueue](&d.cqs, attr.SendCQ), recvCQ: lookUp[completionQueue](&d.cqs, attr.RecvCQ),
		shared: lookUp[sharedQueue](&d.srqs, attr.SRQ),
	}
	switch {
	case attr.SRQ != nil && (qp.shared == nil) != (qp.recvCQ == nil):
		return driver.QP{}, fmt.Errorf("%w: an SRQ and its CQ must both be native, or neither", errors.ErrUnsupported)
	case qp.sendCQ == nil && qp.recvCQ == nil:
		return d.Device.CreateQP(attr)
	case (rc|uc|ud)>>attr.QPType&1 == 0 || attr.SendOpsFlags != 0:
		return driver.QP{}, fmt.Errorf("%w: mlx5's native queues are for RC, UC and UD, with no flush", errors.ErrUnsupported)
	}

	own := *attr
	if qp.sendCQ != nil && d.blueFlame {
		if qp.domain = newDomain(attr.PD, &d.domains); qp.domain != nil {
			own.PD = qp.domain.parent
		}
	}
	made, err := d.Device.CreateQP(&own) // with scatter-to-CQE off
	if err != nil {
		return driver.QP{}, errors.Join(err, qp.domain.close())
	}
	var rings mlx5dv.QP
	if err := mlx5dv.InitObj(&mlx5dv.Obj{QP: mlx5dv.ObjQP{In: made.Raw, Out: &rings}}, mlx5dv.MLX5DV_OBJ_QP); err != nil {
		return driver.QP{}, errors.Join(err, d.Device.DestroyQP(made), qp.domain.close())
	}
	attr.Cap = own.Cap
	return d.attach(qp, made.Raw, &rings, attr), nil
}

func (d *device) attach(qp *queuePair, raw *verbs.QP, rings *mlx5dv.QP, attr *verbs.QPInitAttrEx) driver.QP {
	qp.number = raw.QPNum
	out := driver.QP{Raw: raw}
	if qp.sendCQ != nil {
		if qp.domain == nil {
			rings.BF.Size = 0
		}
		qp.send = newSendQueue(rings, qp.number, attr)
		qp.send.hasAtomics, qp.send.addresses = d.hasAtomics, &d.addresses
		out.Sends = qp.send
	}
	if qp.recvCQ != nil && qp.shared == nil {
		qp.recv = newRecvQueue(rings)
		out.Recvs = qp.recv
	}
	d.qps.add(qp)
	return out
}

func (d *device) ModifyQP(handle driver.QP, attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	err := d.Device.ModifyQP(handle, attr, mask)
	if qp := d.qps.find(handle.Raw.QPNum); qp != nil && err == nil && mask&verbs.IBV_QP_STATE != 0 && attr.QPState == verbs.IBV_QPS_RESET {
		qp.reset()
	}
	return err
}

func (d *device) DestroyQP(handle driver.QP) error {
	qp := d.qps.find(handle.Raw.QPNum)
	if err := d.Device.DestroyQP(handle); err != nil || qp == nil {
		return err
	}
	qp.reset()
	d.qps.remove(qp)
	return qp.domain.close()
}

// reset forgets a QP's requests and completions. It does not touch the QP's rings, which may be gone.
func (qp *queuePair) reset() {
	if qp.send != nil {
		qp.send.reset()
	}
	if qp.recv != nil {
		qp.recv.reset()
	}
	if qp.recvCQ != nil {
		qp.recvCQ.clean(qp)
	}
	if qp.sendCQ != nil && qp.sendCQ != qp.recvCQ {
		qp.sendCQ.clean(qp)
	}
}

// BindMW is mlx5_bind_mw.
func (d *device) BindMW(handle driver.QP, mw *verbs.MW, bind *verbs.MWBind) error {
	if handle.Sends == nil {
		return d.Device.BindMW(handle, mw, bind)
	}
	if mw.Type != verbs.IBV_MW_TYPE_1 || bind.BindInfo.MWAccessFlags&verbs.IBV_ACCESS_ZERO_BASED != 0 {
		return verbError("ibv_bind_mw", syscall.EINVAL)
	}
	key := verbs.IncRKey(mw.RKey)
	wr := verbs.SendWR{WRID: bind.WRID, Opcode: verbs.IBV_WR_BIND_MW, SendFlags: bind.SendFlags}
	wr.SetBindMW(verbs.SendWRBindMW{MW: mw, RKey: key, BindInfo: bind.BindInfo})
	if _, err := handle.Sends.PostSend(&wr); err != nil {
		return err
	}
	mw.RKey = key
	return nil
}
