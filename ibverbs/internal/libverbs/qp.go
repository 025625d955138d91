package libverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

func (d *device) CreateQP(attr *verbs.QPInitAttrEx) (qp driver.QP, err error) {
	if d.quirks.HasSRD {
		return d.createEFAQP(attr)
	}
	if attr.QPType == driver.DCI {
		return d.createDCI(attr)
	}
	if qp.Raw, err = d.createQP(attr); err != nil {
		return driver.QP{}, err
	}
	if attr.SendOpsFlags&verbs.IBV_QP_EX_WITH_FLUSH != 0 {
		if qp.Ex, err = verbs.QPToQPEx(qp.Raw); err != nil {
			return driver.QP{}, errors.Join(fmt.Errorf("flush: %w: %w", errors.ErrUnsupported, err), verbs.DestroyQP(qp.Raw))
		}
	}
	return qp, nil
}

// createQP turns off mlx5's scatter-to-CQE. With it a small message arrives inside
// its completion, and the poll copies it to the buffer's address with no check of
// the key. That is a wrong address for a dmabuf, or for memory that was closed.
func (d *device) createQP(attr *verbs.QPInitAttrEx) (*verbs.QP, error) {
	if !d.hasLibmlx5() {
		return verbs.CreateQPEx(d.context, attr)
	}
	return mlx5dv.CreateQP(d.context, attr, &mlx5dv.QPInitAttr{
		CompMask: mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS, CreateFlags: mlx5dv.MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	})
}

// hasLibmlx5 is false for a provider that is linked into libibverbs, which has no library to ask.
func (d *device) hasLibmlx5() bool {
	if d.quirks.Provider != "mlx5" {
		return false
	}
	supported, _ := mlx5dv.IsSupported(d.context.Device)
	return supported
}

func (d *device) ModifyQP(qp driver.QP, attr *verbs.QPAttr, mask verbs.QPAttrMask) error {
	err := verbs.ModifyQP(qp.Raw, attr, mask)
	if err == nil && mask&verbs.IBV_QP_AV != 0 {
		d.oldGIDs.confirm(d.context, attr.AHAttr.PortNum, attr.AHAttr.GRH.SGIDIndex)
	}
	return err
}

func (d *device) QueryState(qp driver.QP) (verbs.QPState, error) {
	if d.quirks.Provider == "siw" && !siwReportsState() {
		return verbs.IBV_QPS_UNKNOWN, errNoState
	}
	var attr verbs.QPAttr
	if err := verbs.QueryQP(qp.Raw, &attr, verbs.IBV_QP_STATE, new(verbs.QPInitAttr)); err != nil {
		return verbs.IBV_QPS_UNKNOWN, err
	}
	return attr.QPState, nil
}

func (d *device) QueryQP(raw *verbs.QP, attr *verbs.QPAttr, init *verbs.QPInitAttr) (driver.QP, error) {
	const mask = verbs.IBV_QP_STATE | verbs.IBV_QP_CAP | verbs.IBV_QP_PORT | verbs.IBV_QP_QKEY | verbs.IBV_QP_AV | verbs.IBV_QP_PKEY_INDEX
	if d.quirks.HasSRD {
		return queryEFAQP(raw, attr, mask, init)
	}
	if d.quirks.Provider != "siw" {
		return driver.QP{Raw: raw}, verbs.QueryQP(raw, attr, mask, init)
	}
	// siw fills in only the capacities, and leaves the rest uninitialised.
	// Signalling every send is right whether or not the QP does so.
	err := verbs.QueryQP(raw, attr, verbs.IBV_QP_CAP, init)
	*attr, init.SQSigAll = verbs.QPAttr{}, 1
	return driver.QP{Raw: raw}, err
}

func (d *device) DestroyQP(qp driver.QP) error { return verbs.DestroyQP(qp.Raw) }

func (d *device) BindMW(qp driver.QP, mw *verbs.MW, bind *verbs.MWBind) error {
	return verbs.BindMW(qp.Raw, mw, bind)
}

func (d *device) PostFlush(qp driver.QP, f driver.Flush) error {
	verbs.WRStart(qp.Ex)
	qp.Ex.WRID, qp.Ex.WRFlags = f.ID, verbs.IBV_SEND_SIGNALED
	verbs.WRFlush(qp.Ex, f.Key, f.Addr, f.Length, f.Placement, verbs.IBV_FLUSH_RANGE)
	return verbs.WRComplete(qp.Ex)
}

func (d *device) CreateSRQ(pd *verbs.PD, attr *verbs.SRQInitAttr) (driver.SRQ, error) {
	raw, err := verbs.CreateSRQ(pd, attr)
	return driver.SRQ{Raw: raw}, err
}

func (d *device) SetSRQLimit(srq driver.SRQ, limit uint32) error {
	return verbs.ModifySRQ(srq.Raw, &verbs.SRQAttr{SRQLimit: limit}, verbs.IBV_SRQ_LIMIT)
}

func (d *device) DestroySRQ(srq driver.SRQ) error { return verbs.DestroySRQ(srq.Raw) }
