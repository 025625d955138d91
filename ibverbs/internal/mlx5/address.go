package mlx5

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
)

// addressLayout is where the library keeps an address handle's vector, relative
// to the handle. It saves a look-up for each datagram.
type addressLayout struct{ offset atomic.Int64 }

func (l *addressLayout) vector(ah *verbs.AH) *mlx5dv.WQEAV {
	return (*mlx5dv.WQEAV)(unsafe.Add(unsafe.Pointer(ah), l.offset.Load()))
}

// learn asks the library about a new handle, and checks that it is like the others.
func (l *addressLayout) learn(ah *verbs.AH) error {
	var out mlx5dv.AH
	if err := mlx5dv.InitObj(&mlx5dv.Obj{AH: mlx5dv.ObjAH{In: ah, Out: &out}}, mlx5dv.MLX5DV_OBJ_AH); err != nil {
		return err
	}
	l.offset.CompareAndSwap(0, int64(uintptr(unsafe.Pointer(out.AV))-uintptr(unsafe.Pointer(ah))))
	if l.vector(ah) != out.AV {
		return errors.New("mlx5: this libmlx5 keeps an address vector outside its handle")
	}
	return nil
}

func (d *device) CreateAH(pd *verbs.PD, attr *verbs.AHAttr) (*verbs.AH, error) {
	ah, err := d.Device.CreateAH(pd, attr)
	if err != nil {
		return nil, err
	}
	if err := d.addresses.learn(ah); err != nil {
		return nil, errors.Join(err, d.DestroyAH(ah))
	}
	return ah, nil
}
