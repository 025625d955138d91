package ibverbs

import (
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
)

// MW is a memory window: remote access to part of a region, which can be given
// and taken back far faster than by registering.
type MW struct {
	node node
	pd   *PD
	// binding guards the key in raw.
	binding sync.Mutex
	raw     *verbs.MW
}

// AllocMW creates a window. Type 1 serves every QP of the domain, and binding
// it again revokes its key. Type 2 serves the QP that bound it, and must be
// revoked by [OpInvalidate] or the peer's [OpSendInvalidate] before its next bind.
func (pd *PD) AllocMW(kind verbs.MWType) (*MW, error) {
	mw, err := use(pd, func() (*MW, error) {
		if kind != verbs.IBV_MW_TYPE_1 && kind != verbs.IBV_MW_TYPE_2 {
			return nil, invalid("unknown window type %d", kind)
		}
		d := pd.node.device
		if err := d.Supports(FeatureWindows1 + Feature(kind-verbs.IBV_MW_TYPE_1)); err != nil {
			return nil, err
		}
		raw, err := d.driver.AllocMW(pd.raw, kind)
		if err != nil {
			return nil, err
		}
		mw := &MW{pd: pd, raw: raw}
		mw.node.link(lifetime.Spec{Rank: rankMW, Destroy: func() error { return d.destroyed(d.driver.DeallocMW(raw)) }}, pd)
		return mw, nil
	})
	return mw, during("allocate window", err)
}

// Close revokes and destroys the window.
func (mw *MW) Close() error { return closeObject(mw) }

// Raw returns the window's handle, or nil after Close.
func (mw *MW) Raw() *verbs.MW { return handle(mw, func() *verbs.MW { return mw.raw }) }

// PostBind posts a signalled request that opens mw onto a buffer, whose region
// has [WindowBind]. The Remote works once the request has succeeded, and for a
// peer that learns of it from a later send on this QP.
//
// The window then closes with that region, and one of type 2 with this QP too.
func (qp *QP) PostBind(id uint64, mw *MW, buffer Buffer, access Access) (Remote, error) {
	remote, err := use(qp, func() (Remote, error) {
		if err := qp.checkBind(mw, buffer, access); err != nil {
			return Remote{}, err
		}
		return useAll([]object{qp.pd, mw, buffer.mr}, func() (Remote, error) { return qp.bind(id, mw, buffer, access) })
	})
	return remote, during("bind window", err)
}

func (qp *QP) checkBind(mw *MW, buffer Buffer, access Access) error {
	switch {
	case made(mw) != nil:
		return made(mw)
	case mw.pd != qp.pd:
		return invalid("the window is not of the QP's PD")
	case mw.node.Closed():
		return ErrClosed
	case qp.takesDatagrams() || !qp.transport.ops.has(OpWrite):
		return invalid("only a connected QP that sends can bind a window")
	case access&^remoteRights != 0:
		return invalid("a window cannot give %v", access&^remoteRights)
	case buffer.length == 0:
		return invalid("the buffer is empty")
	}
	return buffer.check(qp.pd, WindowBind|access.implied()&LocalWrite)
}

func (qp *QP) bind(id uint64, mw *MW, buffer Buffer, access Access) (Remote, error) {
	mw.binding.Lock()
	defer mw.binding.Unlock()
	info := verbs.MWBindInfo{MR: buffer.mr.raw, Addr: buffer.addr(), Length: uint64(buffer.length), MWAccessFlags: verbs.AccessFlags(access)}
	if err := qp.send.postBy(id, func(id uint64) error { return qp.hw.postBind(id, mw.raw, info) }); err != nil {
		return Remote{}, err
	}
	parents := []object{qp.pd, buffer.mr}
	if mw.raw.Type == verbs.IBV_MW_TYPE_2 {
		parents = append(parents, qp)
	}
	mw.node.Relink(nodesOf(parents)...)
	return Remote{Addr: info.Addr, Key: mw.raw.RKey, Len: info.Length}, nil
}

// postBind is called with the send queue's lock held.
func (h *deviceQP) postBind(id uint64, mw *verbs.MW, info verbs.MWBindInfo) (err error) {
	if mw.Type == verbs.IBV_MW_TYPE_1 {
		return h.device.driver.BindMW(h.QP, mw, &verbs.MWBind{WRID: id, SendFlags: verbs.IBV_SEND_SIGNALED, BindInfo: info})
	}
	key := verbs.IncRKey(mw.RKey)
	wr := verbs.SendWR{WRID: id, Opcode: verbs.IBV_WR_BIND_MW, SendFlags: verbs.IBV_SEND_SIGNALED}
	wr.SetBindMW(verbs.SendWRBindMW{MW: mw, RKey: key, BindInfo: info})
	if h.Sends != nil {
		_, err = h.Sends.PostSend(&wr)
	} else {
		_, err = verbs.PostSend(h.Raw, &wr)
	}
	if err == nil {
		mw.RKey = key // providers name the window by it in the next bind
	}
	return err
}
