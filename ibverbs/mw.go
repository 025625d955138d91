package ibverbs

import "github.com/genverbs/verbs"

// MW is a memory window: remote access to part of a region, which can be given
// and taken back far faster than by registering.
type MW struct {
	node node
	pd   *PD
	raw  *verbs.MW
}

// AllocMW creates a window. Type 1 serves every QP of the domain, and binding
// it again revokes its key. Type 2 serves the QP that bound it, and must be
// revoked by [OpInvalidate] or the peer's [OpSendInvalidate] before its next bind.
func (pd *PD) AllocMW(kind verbs.MWType) (*MW, error) {
	mw, err := use(&pd.node, func() (*MW, error) {
		if kind != verbs.IBV_MW_TYPE_1 && kind != verbs.IBV_MW_TYPE_2 {
			return nil, invalid("unknown window type %d", kind)
		}
		raw, err := verbs.AllocMW(pd.raw, kind)
		if err != nil {
			return nil, err
		}
		mw := &MW{pd: pd, raw: raw}
		mw.node.link(rankMW, func() error { return destroyed(verbs.DeallocMW(raw)) }, &pd.node)
		return mw, nil
	})
	return mw, during("allocate window", err)
}

// Close revokes and destroys the window.
func (mw *MW) Close() error { return mw.node.close() }

// Raw returns the window's handle, or nil after Close.
func (mw *MW) Raw() *verbs.MW { return handle(&mw.node, mw.raw) }

// PostBind posts a signalled request that opens mw onto a buffer, whose region
// has [WindowBind]. The Remote works once the request has succeeded, and for a
// peer that learns of it from a later send on this QP.
//
// The window then closes with that region, and one of type 2 with this QP too.
func (qp *QP) PostBind(id uint64, mw *MW, buffer Buffer, access Access) (Remote, error) {
	remote, err := useAlone(&qp.node, func() (Remote, error) {
		if err := qp.checkBind(mw, buffer, access); err != nil {
			return Remote{}, err
		}
		info := verbs.MWBindInfo{
			MR: buffer.mr.raw, Addr: buffer.addr(), Length: uint64(buffer.length), MWAccessFlags: verbs.AccessFlags(access),
		}
		if err := qp.send.postOther(id, func() error { return mw.bind(qp.raw, id, info) }); err != nil {
			return Remote{}, err
		}
		if mw.raw.Type == verbs.IBV_MW_TYPE_1 {
			mw.node.relink(&qp.pd.node, &buffer.mr.node)
		} else {
			mw.node.relink(&qp.pd.node, &buffer.mr.node, &qp.node)
		}
		return Remote{Addr: info.Addr, Key: mw.raw.RKey, Len: info.Length}, nil
	})
	return remote, during("bind window", err)
}

func (qp *QP) checkBind(mw *MW, buffer Buffer, access Access) error {
	switch {
	case mw == nil || mw.pd != qp.pd:
		return invalid("the window is not of the QP's PD")
	case mw.node.closed:
		return ErrClosed
	case qp.kind == verbs.IBV_QPT_UD:
		return invalid("a UD QP cannot bind a window")
	case access&^remoteRights != 0:
		return invalid("a window cannot give %v", access&^remoteRights)
	case buffer.length == 0:
		return invalid("the buffer is empty")
	}
	return buffer.check(qp.pd, WindowBind|access.implied()&LocalWrite)
}

func (mw *MW) bind(qp *verbs.QP, id uint64, info verbs.MWBindInfo) error {
	if mw.raw.Type == verbs.IBV_MW_TYPE_1 {
		return verbs.BindMW(qp, mw.raw, &verbs.MWBind{WRID: id, SendFlags: verbs.IBV_SEND_SIGNALED, BindInfo: info})
	}
	key := verbs.IncRKey(mw.raw.RKey)
	wr := verbs.SendWR{WRID: id, Opcode: verbs.IBV_WR_BIND_MW, SendFlags: verbs.IBV_SEND_SIGNALED}
	wr.SetBindMW(verbs.SendWRBindMW{MW: mw.raw, RKey: key, BindInfo: info})
	_, err := verbs.PostSend(qp, &wr)
	if err == nil {
		mw.raw.RKey = key // providers name the window by it in the next bind
	}
	return err
}
