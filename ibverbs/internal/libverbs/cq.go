package libverbs

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/pollex"
)

func (d *device) CreateCQ(config driver.CQConfig) (cq driver.CQ, err error) {
	d.countCQ(1)
	if cq, err = d.createCQ(config); err != nil {
		d.countCQ(-1)
	}
	return cq, err
}

func (d *device) createCQ(config driver.CQConfig) (driver.CQ, error) {
	if config.Extended || config.Timestamps {
		switch cq, err := d.createExtendedCQ(config); {
		case !refusesField(err):
			return cq, err
		case config.Timestamps:
			return cq, fmt.Errorf("timestamps on %s: %w: %w", d.name, errors.ErrUnsupported, err)
		}
	}
	raw, err := verbs.CreateCQ(d.context, int32(config.Size), 0, config.Channel, int32(config.Vector))
	return driver.CQ{Raw: raw}, err
}

// Providers refuse a field that they lack with either code.
func refusesField(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}

// lidFields say where on InfiniBand a datagram came from. mlx4 refuses them
// beside timestamps, and irdma always.
const lidFields = verbs.IBV_WC_EX_WITH_SLID | verbs.IBV_WC_EX_WITH_SL | verbs.IBV_WC_EX_WITH_DLID_PATH_BITS

func (d *device) createExtendedCQ(config driver.CQConfig) (driver.CQ, error) {
	if d.quirks.FaultyExtendedPoll {
		return driver.CQ{}, fmt.Errorf("%w: rxe's extended polling is faulty before rdma-core 59", errors.ErrUnsupported)
	}
	attr := verbs.CQInitAttrEx{
		CQE: uint32(config.Size), Channel: config.Channel, CompVector: uint32(config.Vector), WCFlags: verbs.IBV_WC_STANDARD_FLAGS,
	}
	if config.Timestamps {
		attr.WCFlags |= verbs.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
	}
	ex, err := verbs.CreateCQEx(d.context, &attr)
	if config.Timestamps && refusesField(err) {
		attr.WCFlags &^= lidFields
		ex, err = verbs.CreateCQEx(d.context, &attr)
	}
	if err != nil {
		return driver.CQ{}, err
	}
	return driver.CQ{Raw: verbs.CQExToCQ(ex), Ex: ex, Fields: attr.WCFlags, Unlocked: d.unlocked()}, nil
}

// findUnlocked returns how mlx5 polls a single-threaded CQ, or nil. That flag
// does nothing but choose these functions (mlx5_cq_fill_pfns). Borrowing them
// leaves a CQ its own, which lock, for whoever takes its raw handle.
func (d *device) findUnlocked() *pollex.Bracket {
	if !d.hasLibmlx5() {
		return nil
	}
	ex, err := verbs.CreateCQEx(d.context, &verbs.CQInitAttrEx{
		CQE: 1, CompMask: verbs.IBV_CQ_INIT_ATTR_MASK_FLAGS, Flags: verbs.IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	})
	if err != nil {
		return nil
	}
	defer func() { _ = verbs.DestroyCQ(verbs.CQExToCQ(ex)) }() // nothing uses it
	return new(pollex.BracketOf(ex))
}

func (d *device) ResizeCQ(cq driver.CQ, size int) error { return verbs.ResizeCQ(cq.Raw, int32(size)) }

func (d *device) DestroyCQ(cq driver.CQ) error {
	err := verbs.DestroyCQ(cq.Raw)
	// After a removal the library gives EIO and keeps the CQ's count on its
	// channel, which could then never be destroyed.
	if errors.Is(err, syscall.EIO) && cq.Raw.Channel != nil {
		atomic.AddInt32(&cq.Raw.Channel.Refcnt, -1)
		cq.Raw.Channel = nil
	}
	if !errors.Is(err, syscall.EBUSY) {
		d.countCQ(-1)
	}
	return err
}

func (d *device) ModifyCQ(cq driver.CQ, attr *verbs.ModifyCQAttr) error {
	return verbs.ModifyCQ(cq.Raw, attr)
}
