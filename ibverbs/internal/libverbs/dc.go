package libverbs

import (
	"errors"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	dcOperations = verbs.IBV_QP_EX_WITH_SEND | verbs.IBV_QP_EX_WITH_SEND_WITH_IMM |
		verbs.IBV_QP_EX_WITH_RDMA_WRITE | verbs.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | verbs.IBV_QP_EX_WITH_RDMA_READ
	atomicOperations = verbs.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | verbs.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD
)

// createDC turns scatter-to-CQE off, as createQP does.
func (d *device) createDC(attr *verbs.QPInitAttrEx, dc mlx5dv.DCInitAttr) (*verbs.QP, error) {
	if !d.quirks.HasDC {
		return nil, syscall.EOPNOTSUPP
	}
	asked := *attr
	asked.QPType = verbs.IBV_QPT_DRIVER
	raw, err := mlx5dv.CreateQP(d.context, &asked, &mlx5dv.QPInitAttr{
		CompMask:    mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_DC | mlx5dv.MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		CreateFlags: mlx5dv.MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE, DCInitAttr: dc,
	})
	attr.Cap = asked.Cap
	return raw, err
}

func (d *device) CreateDCT(attr *verbs.QPInitAttrEx, key uint64) (driver.QP, error) {
	dc := mlx5dv.DCInitAttr{DCType: mlx5dv.MLX5DV_DCTYPE_DCT}
	dc.SetDCTAccessKey(key)
	raw, err := d.createDC(attr, dc)
	return driver.QP{Raw: raw}, err
}

func (d *device) createDCI(attr *verbs.QPInitAttrEx) (driver.QP, error) {
	var device verbs.DeviceAttr
	if err := verbs.QueryDevice(d.context, &device); err != nil {
		return driver.QP{}, err
	}
	attr.CompMask |= verbs.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
	attr.SendOpsFlags |= dcOperations
	if device.AtomicCap != verbs.IBV_ATOMIC_NONE { // or mlx5_qp_fill_wr_pfns refuses them
		attr.SendOpsFlags |= atomicOperations
	}
	raw, err := d.createDC(attr, mlx5dv.DCInitAttr{DCType: mlx5dv.MLX5DV_DCTYPE_DCI})
	if err != nil {
		return driver.QP{}, err
	}
	b := builder{flags: verbs.IBV_SEND_SIGNALED | verbs.IBV_SEND_SOLICITED | verbs.IBV_SEND_FENCE}
	if b.ex, err = verbs.QPToQPEx(raw); err == nil {
		b.dc, err = mlx5dv.QPExFromIBVQPEx(b.ex)
	}
	if err != nil {
		return driver.QP{}, errors.Join(err, verbs.DestroyQP(raw))
	}
	return driver.QP{Raw: raw, Ex: b.ex, Poster: initiator{b}}, nil
}

// initiator is a DCI, which has no receive queue.
type initiator struct{ builder }

func (initiator) PostRecv(_ *ffi.Stack, chain *verbs.RecvWR) (*verbs.RecvWR, error) {
	return chain, syscall.EINVAL
}
