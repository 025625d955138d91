package rig

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// Capability is something that a test needs and a device may lack: an
// [ibverbs.Feature], or a [Trait].
type Capability interface{ String() string }

// Trait is a capability that package ibverbs reports by other means than Supports.
type Trait string

// The traits.
const (
	// RawHandles means that the device and its queues can be used through package verbs.
	RawHandles Trait = "raw queue handles"
	// Acknowledgements means that a send or a write completes only once the
	// peer has carried it out, and with the peer's error if it could not.
	Acknowledgements Trait = "acknowledged sends"
	// ExtendedCQs means that [ibverbs.CQConfig.Extended] is honoured.
	ExtendedCQs Trait = "extended CQs"
)

func (t Trait) String() string { return string(t) }

// Capabilities returns them all.
func Capabilities() (all []Capability) {
	for _, feature := range ibverbs.Features() {
		all = append(all, feature)
	}
	return append(all, RawHandles, Acknowledgements, ExtendedCQs)
}

// Lacks returns why the device lacks a capability, or nil if it has it.
func (r *Rig) Lacks(c Capability) error {
	r.T.Helper()
	var reason string
	switch c {
	case Acknowledgements:
		if r.iWARP() {
			reason = "on iWARP a send or a write completes once TCP has it"
		}
	case RawHandles:
		if !r.probeCQ(func(cq *ibverbs.CQ) bool { return cq.Raw() != nil }) {
			reason = "its queues are served in Go"
		}
	case ExtendedCQs:
		if !r.probeCQ((*ibverbs.CQ).Extended) {
			reason = "its CQs are polled the classic way"
		}
	default:
		return r.Device.Supports(c.(ibverbs.Feature))
	}
	if reason == "" {
		return nil
	}
	return fmt.Errorf("%v on %s: %w: %s", c, r.Device.Name(), errors.ErrUnsupported, reason)
}

func (r *Rig) iWARP() bool { return r.Device.Transport() == verbs.IBV_TRANSPORT_IWARP }

func (r *Rig) probeCQ(has func(*ibverbs.CQ) bool) bool {
	r.T.Helper()
	cq := r.CQ(ibverbs.CQConfig{Extended: true})
	defer r.Close(cq)
	return has(cq)
}

// Has reports whether the device has a capability.
func (r *Rig) Has(c Capability) bool { return r.Lacks(c) == nil }

// unsupported is the panic by which Need leaves a test.
type unsupported struct{ error }

// Need ends the test unless the device has every capability. The test must run
// under [Unsupported], and call Need on its own goroutine. The rig calls it for
// the types of QP and the operations that it is asked for.
func (r *Rig) Need(all ...Capability) {
	r.T.Helper()
	for _, c := range all {
		if r.LeavesOut {
			r.LeaveOut(r.Lacks(c))
		}
	}
}

// LeaveOut is Need for what is known to be lacking. It does nothing with nil.
func (r *Rig) LeaveOut(lack error) {
	r.T.Helper()
	if errors.Is(lack, errors.ErrUnsupported) {
		panic(unsupported{lack})
	} else if lack != nil {
		r.T.Fatal(lack)
	}
}

// Unsupported runs a test, and returns what it needed and the device lacks, if anything.
func Unsupported(test func()) (lack error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case unsupported:
			lack = p.error
		default:
			panic(p)
		}
	}()
	test()
	return nil
}

var featureOfType = map[verbs.QPType]ibverbs.Feature{
	0: ibverbs.FeatureRC, verbs.IBV_QPT_RC: ibverbs.FeatureRC, verbs.IBV_QPT_UC: ibverbs.FeatureUC,
	verbs.IBV_QPT_UD: ibverbs.FeatureUD, ibverbs.QPTypeSRD: ibverbs.FeatureSRD,
	ibverbs.QPTypeDCI: ibverbs.FeatureDC, ibverbs.QPTypeDCT: ibverbs.FeatureDC,
}

// FeatureOfOp has what each operation beyond a plain send needs.
var FeatureOfOp = map[ibverbs.Op]ibverbs.Feature{
	ibverbs.OpRead: ibverbs.FeatureRead, ibverbs.OpWrite: ibverbs.FeatureWrite,
	ibverbs.OpSendImm: ibverbs.FeatureSendImm, ibverbs.OpWriteImm: ibverbs.FeatureWriteImm,
	ibverbs.OpSendInvalidate: ibverbs.FeatureSendInvalidate,
	ibverbs.OpFetchAdd:       ibverbs.FeatureAtomics, ibverbs.OpCompareSwap: ibverbs.FeatureAtomics,
}
