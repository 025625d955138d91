package ibverbs

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
)

// This file has the ways between the queues of this package and those of package verbs.

// expose marks queues as having raw handles in use. See package queue.
func (d *Device) expose(expose func()) {
	d.raw.Lock()
	defer d.raw.Unlock()
	expose()
}

// exposedHandle is handle for a queue. raw returns nil for one that must not be exposed.
func exposedHandle[T verbs.CQ | verbs.CQEx | verbs.QP | verbs.SRQ](o object, expose func(), raw func() *T) *T {
	return handle(o, func() (h *T) {
		o.life().device.expose(func() {
			if h = raw(); h != nil {
				expose()
			}
		})
		return h
	})
}

// Raw returns the QP's handle, or nil after Close, for a DCT, and if either of its queues
// is on [PathNative]. Keep the IDs of requests posted through it within [MaxID].
// For a control verb, [QP.Control] gives up nothing.
//
// From then on the QP, and every queue linked to it through CQs and SRQs, makes
// scheduler-aware calls, and records only the requests of a [Request], a
// [RecvRing] or a [SendWindow]. The others end as the device ends them: one
// that it forgets is not flushed for you, and a CQ is not kept from overrunning.
// To poll through package verbs, take the handle before you post, since the
// device knows earlier requests by other IDs.
func (qp *QP) Raw() *verbs.QP {
	return exposedHandle(qp, func() { qp.queues.Expose() }, func() *verbs.QP {
		qp.control.Lock()
		defer qp.control.Unlock()
		// The library does not follow a native queue's ring, and a post through it would corrupt that.
		// A DCT must stay ours to destroy.
		if qp.hw.gone || qp.transport.endsAtRTR || qp.send.inGo || qp.receives().inGo {
			return nil
		}
		qp.hw.lent = true
		return qp.hw.Raw
	})
}

// Raw returns the CQ's handle, and has the effect of [QP.Raw] on all its QPs.
// Leave arming and events to the CQ. It returns nil after Close, on [PathNative],
// and if a default CQ has grown into several of the device's: take it before making QPs.
func (cq *CQ) Raw() *verbs.CQ {
	return exposedHandle(cq, func() { cq.core.Expose() }, func() *verbs.CQ { return cq.only().Raw })
}

// RawEx is [CQ.Raw] for the extended handle, and nil if the CQ has none.
func (cq *CQ) RawEx() *verbs.CQEx {
	return exposedHandle(cq, func() { cq.core.Expose() }, func() *verbs.CQEx { return cq.only().Ex })
}

// only returns the device's CQ if package verbs can poll all of the CQ through it.
func (cq *CQ) only() (hw driver.CQ) {
	if parts := cq.parts(); len(parts) == 1 && cq.hw.Completions == nil {
		return parts[0]
	}
	return hw
}

func (cq *CQ) parts() []driver.CQ {
	cq.core.Lock()
	defer cq.core.Unlock()
	return cq.core.Devices()
}

// Raw returns the SRQ's handle, or nil after Close and on [PathNative]. It has the effect of [QP.Raw].
func (s *SRQ) Raw() *verbs.SRQ {
	return exposedHandle(s, func() { s.shared.Expose() }, func() *verbs.SRQ {
		if s.recv.inGo {
			return nil
		}
		return s.hw.Raw
	})
}

// lend runs a call of Control.
func lend(o object, isNil bool, call func() error) error {
	return do(o, func() error {
		switch d := o.life().device; {
		case isNil:
			return invalid("the function is nil")
		case !d.driver.HasHandles():
			return fmt.Errorf("%w: %s has no handles for package verbs", errors.ErrUnsupported, d.name)
		}
		return call()
	})
}

// Control lends f the QP's handle for control verbs, such as ibv_query_qp or
// mlx5dv_modify_qp_udp_sport, and returns its error. The QP still ends every
// request, keeps its call path, and follows a change of state.
//
// f must not keep the handle, post through it, reset or destroy the QP, or call
// the QP's methods.
func (qp *QP) Control(f func(*verbs.QP) error) error {
	return lend(qp, f == nil, func() error {
		qp.control.Lock()
		defer qp.control.Unlock()
		if qp.hw.gone {
			return invalid("the QP has failed, and the device's was destroyed")
		}
		defer qp.followDevice()
		return f(qp.hw.Raw)
	})
}

// Control is [QP.Control] for the CQ. f must not poll, arm or resize it. It is
// called for each of the device's CQs that a default CQ has grown into.
func (cq *CQ) Control(f func(*verbs.CQ) error) error {
	return lend(cq, f == nil, func() error {
		for _, hw := range cq.parts() {
			if err := f(hw.Raw); err != nil {
				return err
			}
		}
		return nil
	})
}

// Control is [QP.Control] for the SRQ. f must not resize it.
func (s *SRQ) Control(f func(*verbs.SRQ) error) error {
	return lend(s, f == nil, func() error { return f(s.hw.Raw) })
}

// AdoptCQ drains a CQ that was made on the device's context through package
// verbs. Only Mode, Spin and SolicitedOnly of config apply, and a CQ without a
// channel needs [BusyPoll]. It is like a CQ whose [CQ.Raw] was called.
//
// Until Close, every event on the CQ's channel is read and acknowledged here,
// so adopt all the CQs that share it. Close leaves the CQ and its channel for
// the caller to destroy.
func (d *Device) AdoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	cq, err := use(d, func() (*CQ, error) {
		d.raw.Lock()
		defer d.raw.Unlock()
		return d.adoptCQ(raw, config)
	})
	return cq, during("adopt CQ", err)
}

func (d *Device) adoptCQ(raw *verbs.CQ, config CQConfig) (*CQ, error) {
	spin, err := config.Mode.spinTime(config.Spin)
	switch {
	case err != nil:
		return nil, err
	case raw == nil || raw.Context != d.driver.Context():
		return nil, invalid("the CQ was not made on this device's context")
	case lookUp(d, d.cqs, raw) != nil:
		return nil, invalid("the CQ is already in use by this package")
	case raw.Channel == nil && config.Mode != BusyPoll:
		return nil, invalid("the CQ has no channel, so its Mode must be BusyPoll")
	}
	cq := &CQ{hw: driver.CQ{Raw: raw}, spin: spin}
	cq.core.Expose()
	start := func() error {
		cq.start(config.SolicitedOnly, false)
		return nil
	}
	if cq.channel = lookUp(d, d.channels, raw.Channel); cq.channel != nil {
		err := do(cq.channel, start)
		if err == nil {
			return cq, nil
		}
		if err != ErrClosed || !cq.channel.implicit {
			return nil, err
		}
		_ = cq.channel.Close() // it is closing with its last CQ, whose caller gets any error
	}
	if cq.channel, err = d.newChannel(raw.Channel, false); err != nil {
		return nil, err
	}
	return cq, start()
}

// AdoptSRQ takes on an SRQ of any type that was made in this domain through
// package verbs. attr is as that call left it: ibv_query_srq would count entries
// that some providers keep for themselves. It is like an SRQ whose [SRQ.Raw] was called.
//
// An XRC SRQ completes in the CQ that it was made with, which is the one to give
// to [SRQ.CreateRecvRing]. Close leaves the SRQ and its receives, for the caller
// to destroy before its domain is closed.
func (pd *PD) AdoptSRQ(raw *verbs.SRQ, attr verbs.SRQAttr) (*SRQ, error) {
	s, err := use(pd, func() (*SRQ, error) {
		d := pd.node.device
		d.adopting.Lock()
		defer d.adopting.Unlock()
		switch {
		case raw == nil || raw.Context != pd.raw.Context || raw.PD != nil && !pd.is(raw.PD): // an older ibv_create_srq_ex leaves PD out
			return nil, invalid("the SRQ was not made in this PD")
		case lookUp(d, d.srqs, raw) != nil:
			return nil, invalid("the SRQ is already in use by this package")
		case attr.MaxWR == 0 || attr.MaxSGE == 0:
			return nil, invalid("MaxWR is %d and MaxSGE is %d: pass the attributes that the SRQ was created with", attr.MaxWR, attr.MaxSGE)
		}
		// A provider may round up past the device's limits.
		limits := &d.attr.OrigAttr
		attr.MaxWR, attr.MaxSGE = min(attr.MaxWR, uint32(limits.MaxSRQWR)), min(attr.MaxSGE, uint32(limits.MaxSRQSGE))
		if err := pd.registerEmpty(); err != nil {
			return nil, err
		}
		return pd.newSRQ(driver.SRQ{Raw: raw}, attr, true), nil
	})
	return s, during("adopt SRQ", err)
}

// AdoptQP takes on a QP that was made through package verbs or a vendor's API, in
// this domain or a parent domain of it. Its CQs and SRQ must be this package's, by
// their Raw methods, [Device.AdoptCQ] or [PD.AdoptSRQ]. It is like a QP whose [QP.Raw] was called.
//
// A QP in the reset state is set up as by [PD.CreateQP], from the Port, Source,
// GIDIndex, PKeyIndex and QKey of config. Any other keeps its state, and what it
// has been given already. Of the rest of config, only what is named below applies.
//
// Besides RC, UC, UD and SRD it takes these types:
//
//   - IBV_QPT_XRC_SEND connects to an IBV_QPT_XRC_RECV, and each request has a [Send.SRQN].
//   - IBV_QPT_XRC_RECV has no queue. It needs config.RecvCQ, where its SRQs complete, and closes with that.
//   - IBV_QPT_RAW_PACKET sends whole frames by [OpSend], and receives those that a flow steers to it.
//
// On mlx5 a poll copies a small message to its buffer's address, as if that were the
// process's. So without [QPConfig.NoScatterToCQE], an RC or UC QP and its SRQ refuse to
// fill a dmabuf or an adopted region that is not [OnDemand], by a receive, a read or an atomic.
//
// A QP that fails may be reset, to end its requests. Close leaves the QP as it
// is, for the caller to destroy before its CQs and its domain are closed. Call
// [QP.Drain] first if anything is outstanding.
func (pd *PD) AdoptQP(raw *verbs.QP, config QPConfig) (*QP, error) {
	qp, err := use(pd, func() (*QP, error) {
		d := pd.node.device
		d.adopting.Lock()
		defer d.adopting.Unlock()
		switch {
		case raw == nil || raw.Context != pd.raw.Context || raw.QPType != verbs.IBV_QPT_XRC_RECV && !pd.is(raw.PD):
			return nil, invalid("the QP was not made in this PD")
		case lookUp(d, d.qps, raw) != nil:
			return nil, invalid("the QP is already in use by this package")
		}
		config.Type, config.Flush, config.MaxInline, config.RNRRetries = raw.QPType, false, 0, 0
		if err := d.findQueues(raw, &config); err != nil {
			return nil, err
		}
		if err := config.check(d); err != nil {
			return nil, err
		}
		return pd.adoptQP(raw, config)
	})
	return qp, during("adopt QP", err)
}

// findQueues fills in the CQs and the SRQ of a raw QP. The handle of an XRC QP
// has whatever its maker passed for the queues that it lacks.
func (d *Device) findQueues(raw *verbs.QP, config *QPConfig) error {
	send, recv, srq := lookUp(d, d.cqs, raw.SendCQ), lookUp(d, d.cqs, raw.RecvCQ), lookUp(d, d.srqs, raw.SRQ)
	switch {
	case raw.QPType == verbs.IBV_QPT_XRC_RECV:
		if send, recv, srq = config.RecvCQ, config.RecvCQ, nil; recv == nil {
			return invalid("an IBV_QPT_XRC_RECV needs the CQ of its SRQs in RecvCQ")
		}
	case raw.QPType == verbs.IBV_QPT_XRC_SEND:
		recv, srq = send, nil
	case raw.SRQ != nil && srq == nil:
		return invalid("the QP's SRQ is not in use by this package: call AdoptSRQ first")
	}
	if send == nil || recv == nil {
		return invalid("a CQ of the QP is not in use by this package: call AdoptCQ first")
	}
	config.SendCQ, config.RecvCQ, config.SRQ = send, recv, srq
	return nil
}

func (pd *PD) adoptQP(raw *verbs.QP, config QPConfig) (*QP, error) {
	var attr verbs.QPAttr
	var init verbs.QPInitAttr
	d := pd.node.device
	hw, err := d.driver.QueryQP(raw, &attr, &init)
	if err != nil {
		return nil, err
	}
	state := attr.QPState
	if d.quirks.MisreportsQPState {
		state = cmp.Or(state, raw.State)
	}
	hasPath := state > verbs.IBV_QPS_INIT && attr.AHAttr.IsGlobal != 0
	if state != verbs.IBV_QPS_RESET {
		config.Port, config.PKeyIndex, config.QKey = cmp.Or(attr.PortNum, config.Port), attr.PKeyIndex, attr.QKey
	}
	if hasPath {
		config.Source, config.GIDIndex = Source{}, new(int(attr.AHAttr.GRH.SGIDIndex))
	}
	return pd.makeQP(config, func(qp *QP) error {
		if d.quirks.ScattersToCQE && !config.NoScatterToCQE && (raw.QPType == verbs.IBV_QPT_RC || raw.QPType == verbs.IBV_QPT_UC) {
			if qp.send.copies, qp.recv.copies = true, true; qp.srq != nil {
				if err := qp.srq.recv.expectCopies(); err != nil {
					return err
				}
			}
		}
		qp.hw.QP, qp.hw.adopted, qp.hw.lent, qp.hw.applied, qp.capacity = hw, true, true, state, init.Cap
		qp.send.signalsAll = qp.send.signalsAll || init.SQSigAll != 0
		d.expose(func() { // so that they find room in the CQs that the QP has
			config.SendCQ.core.Expose()
			config.RecvCQ.core.Expose()
		})
		sendRoom, recvRoom, err := qp.reserve(init.Cap)
		if err != nil {
			return err
		}
		if err := qp.enrol(config, sendRoom, recvRoom); err != nil {
			return err
		}
		return qp.controlled(func() error { return qp.resume(state, &attr.AHAttr, hasPath) })
	})
}

// resume takes up a QP where its maker left it.
func (qp *QP) resume(state verbs.QPState, path *verbs.AHAttr, hasPath bool) (err error) {
	if qp.follow(state); hasPath && state != verbs.IBV_QPS_ERR {
		qp.bindTo(path)
	}
	switch state {
	case verbs.IBV_QPS_RESET:
		err = qp.open()
	case verbs.IBV_QPS_INIT:
		err = qp.makeReady()
	}
	if d := qp.node.device; d.transport == verbs.IBV_TRANSPORT_IWARP && d.quirks.MisreportsQPState {
		qp.advance(qpstate.Ready) // the kernel connects it unseen, so the device must judge each send
	}
	return err
}
