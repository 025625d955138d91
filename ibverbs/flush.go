package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
)

// PostFlush posts a signalled request that completes once earlier writes to a
// range of the peer's memory are visible to all (IBV_FLUSH_GLOBAL) or are in
// persistent memory (IBV_FLUSH_PERSISTENT). It needs [QPConfig.Flush].
func (qp *QP) PostFlush(id uint64, target Remote, placement verbs.PlacementType) error {
	switch {
	case qp.ex == nil: // the slot holds garbage unless it was asked for
		return fmt.Errorf("post flush: %w: the QP was created without QPConfig.Flush", errors.ErrUnsupported)
	case placement == 0 || placement&^(verbs.IBV_FLUSH_GLOBAL|verbs.IBV_FLUSH_PERSISTENT) != 0:
		return invalid("unknown placement %v", placement)
	}
	return qp.send.postOther(id, func() error {
		stack := qp.send.stack
		verbs.WRStartDirect(stack, qp.ex)
		qp.ex.WRID, qp.ex.WRFlags = id, verbs.IBV_SEND_SIGNALED
		verbs.WRFlushDirect(stack, qp.ex, target.Key, target.Addr, target.Len, placement, verbs.IBV_FLUSH_RANGE)
		return verbs.WRCompleteDirect(stack, qp.ex)
	})
}
