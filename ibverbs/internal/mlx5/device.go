package mlx5

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// device is the library's driver, with native queues in place of its own.
type device struct {
	driver.Device
	hasAtomics  bool
	blueFlame   bool
	maxSRQDepth uint32
	addresses   addressLayout
	domains     atomic.Int32
	qps         qpTable
	cqs         sync.Map // *verbs.CQ to *completionQueue
	srqs        sync.Map // *verbs.SRQ to *sharedQueue
}

// Wrap returns a driver whose queues are native, or library itself if none can be.
//
// A work queue is native if its CQ is. The caller keeps a QP's CQs from being
// polled while it resets or destroys the QP.
func Wrap(library driver.Device) (driver.Device, error) {
	// With that variable the library adds a checksum to each entry.
	_, signed := os.LookupEnv("MLX5_QP_SIGNATURE")
	if !hasBarriers || signed || !library.HasHandles() || library.Quirks().Provider != "mlx5" {
		return library, nil
	}
	if supported, _ := mlx5dv.IsSupported(library.Context().Device); !supported {
		return library, nil
	}
	var attr verbs.DeviceAttrEx
	if err := library.QueryDevice(&attr); err != nil {
		return nil, err
	}
	return &device{
		Device: library, hasAtomics: attr.OrigAttr.AtomicCap != verbs.IBV_ATOMIC_NONE,
		blueFlame: allowsBlueFlame(), maxSRQDepth: uint32(attr.OrigAttr.MaxSRQWR),
	}, nil
}

// allowsBlueFlame reads the variables that post_send_db obeys. Without the
// preference the library still uses BlueFlame for inline data, and we do not.
func allowsBlueFlame() bool {
	shutUp, set := os.LookupEnv("MLX5_SHUT_UP_BF")
	return (!set || shutUp == "0") && os.Getenv("MLX5_POST_SEND_PREFER_BF") != "0"
}

func (d *device) Quirks() quirks.Quirks {
	h := d.Device.Quirks()
	h.FixedCQSize, h.HasDC = true, false
	return h
}

func (d *device) CreateCQ(config driver.CQConfig) (driver.CQ, error) {
	if config.Timestamps {
		return d.Device.CreateCQ(config)
	}
	config.Extended = false
	cq, err := d.Device.CreateCQ(config)
	if err != nil {
		return cq, err
	}
	var ring mlx5dv.CQ
	if err := mlx5dv.InitObj(&mlx5dv.Obj{CQ: mlx5dv.ObjCQ{In: cq.Raw, Out: &ring}}, mlx5dv.MLX5DV_OBJ_CQ); err != nil {
		return driver.CQ{}, errors.Join(err, d.Device.DestroyCQ(cq))
	}
	q := newCompletionQueue(&ring, &d.qps)
	d.cqs.Store(cq.Raw, q)
	cq.Completions = q
	return cq, nil
}

// lookUp returns a native queue, or nil for one of the library's.
func lookUp[Queue, Handle any](queues *sync.Map, raw *Handle) *Queue {
	value, _ := queues.Load(raw)
	q, _ := value.(*Queue)
	return q
}

// ResizeCQ refuses a native CQ: the library would move its entries from an index that it has not kept.
func (d *device) ResizeCQ(cq driver.CQ, size int) error {
	if cq.Completions != nil {
		return fmt.Errorf("resize a native CQ: %w", errors.ErrUnsupported)
	}
	return d.Device.ResizeCQ(cq, size)
}

func (d *device) GetCQEvent(channel *verbs.CompChannel, direct bool) (*verbs.CQ, error) {
	raw, err := d.Device.GetCQEvent(channel, direct)
	if q := lookUp[completionQueue](&d.cqs, raw); q != nil {
		q.events.Add(1)
	}
	return raw, err
}

func (d *device) DestroyCQ(cq driver.CQ) error {
	err := d.Device.DestroyCQ(cq)
	if err == nil {
		d.cqs.CompareAndDelete(cq.Raw, cq.Completions) // a new CQ may have the address already
	}
	return err
}

func (d *device) CreateSRQ(pd *verbs.PD, attr *verbs.SRQInitAttr) (driver.SRQ, error) {
	// The library does not say where its own wait queue is, so ours is the second half of a longer ring.
	asked := *attr
	waitQueue := attr.Attr.MaxWR > 0 && attr.Attr.MaxWR < d.maxSRQDepth/2
	if waitQueue {
		asked.Attr.MaxWR = 2*attr.Attr.MaxWR + 1
	}
	srq, err := d.Device.CreateSRQ(pd, &asked)
	if err != nil {
		return srq, err
	}
	var ring mlx5dv.SRQ
	if err := mlx5dv.InitObj(&mlx5dv.Obj{SRQ: mlx5dv.ObjSRQ{In: srq.Raw, Out: &ring}}, mlx5dv.MLX5DV_OBJ_SRQ); err != nil {
		return driver.SRQ{}, errors.Join(err, d.Device.DestroySRQ(srq))
	}
	q := newSharedQueue(&ring, waitQueue)
	attr.Attr = asked.Attr
	attr.Attr.MaxWR = uint32(q.tail)
	d.srqs.Store(srq.Raw, q)
	srq.Recvs = q
	return srq, nil
}

func (d *device) DestroySRQ(srq driver.SRQ) error {
	err := d.Device.DestroySRQ(srq)
	if err == nil {
		d.srqs.CompareAndDelete(srq.Raw, srq.Recvs)
	}
	return err
}
