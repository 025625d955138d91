package ibverbs

import (
	"cmp"
	"errors"

	"github.com/genverbs/verbs"
)

// AdoptQP takes on a QP that was made in this domain through package verbs or
// a vendor's API. Its CQs and SRQ must be this package's, by [CQ.Raw],
// [Device.AdoptCQ] or [SRQ.Raw]. It is like a QP whose [QP.Raw] was called.
//
// A QP in the reset state is set up as by [PD.CreateQP], from the Port, Source,
// GIDIndex, PKeyIndex and QKey of config. Any other keeps its state, and what it
// has been given already. The rest of config does not apply.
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
		case raw == nil || raw.PD != pd.raw:
			return nil, invalid("the QP was not made in this PD")
		case lookUp(d, d.qps, raw) != nil:
			return nil, invalid("the QP is already in use by this package")
		}
		config.Type, config.Flush, config.MaxInline, config.RNRRetries = raw.QPType, false, 0, 0
		config.SendCQ, config.RecvCQ, config.SRQ = lookUp(d, d.cqs, raw.SendCQ), lookUp(d, d.cqs, raw.RecvCQ), lookUp(d, d.srqs, raw.SRQ)
		switch {
		case config.SendCQ == nil || config.RecvCQ == nil:
			return nil, invalid("a CQ of the QP is not in use by this package: call AdoptCQ first")
		case raw.SRQ != nil && config.SRQ == nil:
			return nil, invalid("the QP's SRQ was not made by this package")
		}
		if err := config.check(d); err != nil {
			return nil, err
		}
		return useAll(config.queues(), func() (*QP, error) { return pd.adoptQP(raw, config) })
	})
	return qp, during("adopt QP", err)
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
	qp, err := pd.newQP(config, init.Cap)
	if err != nil {
		return nil, err
	}
	qp.hw, qp.adopted, qp.keepsHandle, qp.applied, qp.send.signalsAll = hw, true, true, state, init.SQSigAll != 0
	qp.prepare(config)
	qp.enrol()
	if state == verbs.IBV_QPS_RESET {
		err = qp.open(0)
	} else {
		err = qp.resume(state, &attr.AHAttr, hasPath)
	}
	if err != nil {
		return nil, errors.Join(err, qp.Close())
	}
	if d.transport == verbs.IBV_TRANSPORT_IWARP && d.quirks.MisreportsQPState {
		qp.state.advance(phaseReady) // the kernel connects it unseen, so the device must judge each send
	}
	return qp, nil
}

// resume takes up a QP where its maker left it.
func (qp *QP) resume(state verbs.QPState, path *verbs.AHAttr, hasPath bool) error {
	return qp.controlled(func() error {
		if state == verbs.IBV_QPS_ERR {
			qp.fail(nil)
			return nil
		}
		qp.state.advance(phaseOf(state))
		if hasPath {
			qp.bindTo(path)
		}
		if state == verbs.IBV_QPS_INIT && qp.takesDatagrams() {
			return qp.modify(qp.datagramSteps(0)...)
		}
		return nil
	})
}
