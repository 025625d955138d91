package libverbs

import (
	"sync"

	"github.com/genverbs/verbs"
)

// padding works around libsiw, which takes a queue that the kernel maps at offset
// 0x90000 for one that it could not map (SIW_INVAL_UOBJ_KEY in siw_create_cq and
// siw_create_qp). Offsets are given lowest first, so every later try fails too.
// While a context has CQs, one more lies across that offset, and none starts there.
type padding struct {
	mu  sync.Mutex
	cq  *verbs.CQ
	cqs int
}

// paddingEntries take 32 bytes each.
const paddingEntries = 1 << 15

// countCQ is called before a CQ is created, and with -1 once it is gone.
func (d *device) countCQ(change int) {
	if d.quirks.Provider != "siw" {
		return
	}
	p := &d.padding
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cqs += change; p.cqs > 0 && p.cq == nil {
		p.cq, _ = verbs.CreateCQ(d.context, paddingEntries, 0, nil, 0) // most programs do without
	} else if p.cqs == 0 && p.cq != nil {
		_ = verbs.DestroyCQ(p.cq) // nothing uses it
		p.cq = nil
	}
}
