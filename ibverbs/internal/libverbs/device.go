package libverbs

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

type device struct {
	context  *verbs.Context
	name     string
	quirks   quirks.Quirks
	oldGIDs  gidCache
	padding  padding
	unlocked func() *pollex.Bracket
	// maxRDMASize is efa's.
	maxRDMASize uint32
}

// Wrap returns the driver for an open context.
func Wrap(context *verbs.Context) (driver.Device, error) {
	name, err := verbs.GetDeviceName(context.Device)
	if err != nil {
		return nil, err
	}
	p := provider.Identify(context.Ops.PollCQ, name)
	d := &device{context: context, name: name, quirks: quirks.Of(p.Name, p.Release)}
	d.unlocked = sync.OnceValue(d.findUnlocked)
	if d.quirks.ScattersToCQE && !d.hasLibmlx5() { // only that library has DC, and the flag for createQP
		d.quirks.HasDC, d.quirks.CopiesSmallReceives = false, true
	}
	if p.Name == "mlx5" && mlx5PollsMayWait() {
		d.quirks.NoSyscall = 0 // a post can spin on the lock of a poll that waits
	}
	if d.quirks.HasSRD {
		d.askEFA()
	}
	return d, nil
}

// mlx5PollsMayWait reports whether libmlx5 was told to sleep in a poll
// (mlx5_parse_cqe) or to spin in one (mlx5_stall_poll_cq).
func mlx5PollsMayWait() bool {
	return slices.ContainsFunc([]string{"MLX5_FREEZE_ON_ERROR_CQE", "MLX5_STALL_CQ_POLL"}, func(name string) bool {
		value, set := os.LookupEnv(name)
		return set && value != "0"
	})
}

func (d *device) Context() *verbs.Context        { return d.context }
func (d *device) HasHandles() bool               { return true }
func (d *device) Name() string                   { return d.name }
func (d *device) Transport() verbs.TransportType { return d.context.Device.TransportType }
func (d *device) Quirks() quirks.Quirks          { return d.quirks }
func (d *device) Close() error                   { return verbs.CloseDevice(d.context) }

func (d *device) QueryDevice(attr *verbs.DeviceAttrEx) error {
	return verbs.QueryDeviceEx(d.context, nil, attr)
}

func (d *device) QueryPort(port uint8, attr *verbs.PortAttr) error {
	return verbs.QueryPort(d.context, port, attr)
}

func (d *device) QueryPKey(port uint8, index uint16) (uint16, error) {
	key, err := verbs.QueryPKey(d.context, port, int32(index))
	return key.Host(), err
}

// WallClock is what ibv_wc_read_completion_wallclock_ns does in libmlx5.
// Asking a CQ for that field would make a poll fail whenever the kernel is adjusting the clock.
func (d *device) WallClock(ticks uint64) (uint64, error) {
	if !d.hasLibmlx5() {
		return 0, errNoWallClock
	}
	var clock mlx5dv.ClockInfo
	err := mlx5dv.GetClockInfo(d.context, &clock)
	for ; errors.Is(err, syscall.EBUSY); err = mlx5dv.GetClockInfo(d.context, &clock) {
		runtime.Gosched()
	}
	if err != nil {
		return 0, fmt.Errorf("%w: %w", errNoWallClock, err)
	}
	return mlx5dv.TSToNS(&clock, ticks), nil
}

var errNoWallClock = fmt.Errorf("%w: the provider lends no wall clock", errors.ErrUnsupported)

func (d *device) AllocPD() (*verbs.PD, error)  { return verbs.AllocPD(d.context) }
func (d *device) DeallocPD(pd *verbs.PD) error { return verbs.DeallocPD(pd) }
func (d *device) DeregMR(mr *verbs.MR) error   { return verbs.DeregMR(mr) }
func (d *device) DeallocMW(mw *verbs.MW) error { return verbs.DeallocMW(mw) }
func (d *device) DestroyAH(ah *verbs.AH) error { return verbs.DestroyAH(ah) }

func (d *device) RegMR(pd *verbs.PD, memory []byte, access verbs.AccessFlags) (*verbs.MR, error) {
	return verbs.RegMR(pd, memory, access)
}

func (d *device) RegDMABufMR(pd *verbs.PD, fd int32, offset, length, iova uint64, access verbs.AccessFlags) (*verbs.MR, error) {
	return verbs.RegDMABufMR(pd, offset, length, iova, fd, access)
}

func (d *device) AllocMW(pd *verbs.PD, kind verbs.MWType) (*verbs.MW, error) {
	return verbs.AllocMW(pd, kind)
}

func (d *device) CreateAH(pd *verbs.PD, attr *verbs.AHAttr) (*verbs.AH, error) {
	return verbs.CreateAH(pd, attr)
}

func (d *device) AttachMcast(qp *verbs.QP, gid *verbs.GID, lid uint16) error {
	return verbs.AttachMcast(qp, gid, lid)
}

func (d *device) DetachMcast(qp *verbs.QP, gid *verbs.GID, lid uint16) error {
	return verbs.DetachMcast(qp, gid, lid)
}
