package ibverbstest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// SetLink takes the port down or up, with IBV_EVENT_PORT_ERR or
// IBV_EVENT_PORT_ACTIVE. A reliable request outlasts a short outage, and fails
// once its retries are spent.
func (h *Host) SetLink(up bool) { h.device.SetLink(up) }

// SetReachable with false makes the host a dead peer: every packet from and to
// it is lost, and nobody is told.
func (h *Host) SetReachable(reachable bool) { h.device.SetReachable(reachable) }

// FailDevice is a fatal error of the device, with IBV_EVENT_DEVICE_FATAL. Its
// peers see only silence.
func (h *Host) FailDevice() { h.device.Fail() }

// RemoveDevice unplugs the device. It fails, it is not listed any more, and its
// connections end: here with cm.ErrDeviceRemoved, and at their peers with cm.ErrDisconnected.
func (h *Host) RemoveDevice() { h.device.Remove() }

// FailNext makes the next request on any send queue of the device end with
// status, in place of being carried out. Its QP fails as it would of a real cause.
func (h *Host) FailNext(status verbs.WCStatus) error { return invalid(h.device.FailNext(status)) }

// FailQP makes the device fail one of its QPs, with IBV_EVENT_QP_FATAL.
func (h *Host) FailQP(qp *ibverbs.QP) error {
	if qp == nil {
		return invalid(errors.New("the QP is nil"))
	}
	return invalid(h.device.FailQP(qp.QPN()))
}

// HoldCompletions with true keeps the device's completions back, flushes too,
// while its requests are still carried out. With false they arrive.
func (h *Host) HoldCompletions(hold bool) { h.device.SetHolding(hold) }

// SetGIDs replaces the port's table, with IBV_EVENT_GID_CHANGE. At first it has
// a link-local entry at index 0 and the host's address at 1. On RoCE the host
// is reached at the addresses in its table, and at no others.
func (h *Host) SetGIDs(gids ...ibverbs.GID) error {
	entries := make([]verbs.GIDEntry, len(gids))
	for i, gid := range gids {
		switch {
		case gid.Index < 0 || gid.Index > math.MaxUint8:
			return invalid(fmt.Errorf("the GID index %d is not from 0 to 255", gid.Index))
		case !gid.Addr.IsValid() || gid.Addr.IsUnspecified() || gid.Addr.IsLoopback():
			return invalid(fmt.Errorf("GID %d has no address that a peer could reach", gid.Index))
		case slices.ContainsFunc(gids[:i], func(other ibverbs.GID) bool { return other.Index == gid.Index }):
			return invalid(fmt.Errorf("the GID index %d is given twice", gid.Index))
		}
		entries[i] = memdev.GID(gid.Index, gid.Addr, gid.Type)
	}
	return invalid(h.device.SetGIDs(entries...))
}

// SetLID has the subnet manager give an [InfiniBand] port another LID, with
// IBV_EVENT_LID_CHANGE. What is sent to the old one is lost.
func (h *Host) SetLID(lid uint16) error { return invalid(h.device.SetLID(lid)) }

// SetPKeys has the subnet manager replace an [InfiniBand] port's partition
// table, with IBV_EVENT_PKEY_CHANGE. A QP keeps its index, whatever is there now.
func (h *Host) SetPKeys(pkeys ...uint16) error { return invalid(h.device.SetPKeys(pkeys...)) }

// ChangeSubnetManager has a standby take an [InfiniBand] port over, with
// IBV_EVENT_SM_CHANGE and IBV_EVENT_CLIENT_REREGISTER. Traffic goes on.
func (h *Host) ChangeSubnetManager() error { return invalid(h.device.ChangeManager()) }
