package mlx5

import (
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
)

// longestWindow is what one KLM segment can describe.
const longestWindow = 1 << 31

const boundFields = mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_LEN | mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_START_ADDR |
	mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_LOCAL_WRITE | mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_READ |
	mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_REMOTE_WRITE | mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_ACCESS_ATOMIC

var windowAccess = [...]struct {
	asked verbs.AccessFlags
	bit   uint8
}{
	{verbs.IBV_ACCESS_LOCAL_WRITE, mlx5dv.MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_LOCAL_WRITE},
	{verbs.IBV_ACCESS_REMOTE_WRITE, mlx5dv.MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE},
	{verbs.IBV_ACCESS_REMOTE_READ, mlx5dv.MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ},
	{verbs.IBV_ACCESS_REMOTE_ATOMIC, mlx5dv.MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_ATOMIC},
}

// writeWindow is set_bind_wr. An invalidation is a bind of a type 2 window to nothing.
func (q *SendQueue) writeWindow(wr *verbs.SendWR, at uint32) uint32 {
	var bind verbs.SendWRBindMW
	ownedByQP := true
	if wr.Opcode == verbs.IBV_WR_BIND_MW {
		bind = wr.BindMW()
		ownedByQP = bind.MW.Type == verbs.IBV_MW_TYPE_2
	}
	info := &bind.BindInfo
	*segment[mlx5dv.WQEUMRCtrlSeg](q, at) = umrControl(info.Length != 0, ownedByQP)
	at += uint32(unsafe.Sizeof(mlx5dv.WQEUMRCtrlSeg{}))

	// The adapter ignores the fields that the mask leaves out.
	key, owner := segment[mlx5dv.WQEMKeyContextSeg](q, at), uint32(0xffffff00)
	at += uint32(unsafe.Sizeof(*key))
	if ownedByQP && info.Length != 0 {
		owner = q.qpn
	}
	key.QPNMKey = ffi.ToBE32(owner | bind.RKey&0xff)
	if info.Length == 0 {
		key.Free = mlx5dv.MLX5_WQE_MKEY_CONTEXT_FREE
		return at
	}
	key.Free, key.AccessFlags, key.StartAddr, key.Len = 0, 0, ffi.ToBE64(info.Addr), ffi.ToBE64(info.Length)
	for _, access := range windowAccess {
		if info.MWAccessFlags&access.asked != 0 {
			key.AccessFlags |= access.bit
		}
	}
	if info.MWAccessFlags&verbs.IBV_ACCESS_ZERO_BASED != 0 {
		key.StartAddr = 0
	}
	*segment[[blockSize / segmentSize]mlx5dv.WQEUMRKLMSeg](q, at) = [...]mlx5dv.WQEUMRKLMSeg{
		{ByteCount: ffi.ToBE32(uint32(info.Length)), MKey: ffi.ToBE32(info.MR.LKey), Address: ffi.ToBE64(info.Addr)}, {}, {}, {},
	}
	return at + blockSize
}

func umrControl(binds, ownedByQP bool) (control mlx5dv.WQEUMRCtrlSeg) {
	control.Flags = mlx5dv.MLX5_WQE_UMR_CTRL_FLAG_TRNSLATION_OFFSET | mlx5dv.MLX5_WQE_UMR_CTRL_FLAG_INLINE
	fields := uint64(mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_FREE | mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_MKEY)
	check := uint8(mlx5dv.MLX5_WQE_UMR_CTRL_FLAG_CHECK_QPN)
	if binds {
		control.KLMOctowords = ffi.ToBE16(uint16(blockSize / segmentSize))
		fields, check = fields|boundFields, mlx5dv.MLX5_WQE_UMR_CTRL_FLAG_CHECK_FREE
	}
	if ownedByQP {
		fields |= mlx5dv.MLX5_WQE_UMR_CTRL_MKEY_MASK_QPN
		control.Flags |= check
	}
	control.MKeyMask = ffi.ToBE64(fields)
	return control
}
