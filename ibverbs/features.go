package ibverbs

import (
	"errors"
	"fmt"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Feature is something that not every device can do.
type Feature uint8

// The features.
const (
	// FeatureRC, FeatureUC, FeatureUD and FeatureSRD are the types of QP.
	FeatureRC Feature = iota
	FeatureUC
	FeatureUD
	FeatureSRD
	// FeatureConnect is [QP.Connect]. Without it, only package cm connects QPs.
	FeatureConnect
	// FeatureSRQ is [PD.CreateSRQ].
	FeatureSRQ
	// These are the operations beyond [OpSend].
	FeatureRead
	FeatureWrite
	FeatureSendImm
	FeatureWriteImm
	FeatureSendInvalidate
	FeatureAtomics
	// FeatureInline is [Send.Inline].
	FeatureInline
	// FeatureRNRRetry means that a message waits for a receive to be posted.
	// Without it, a message that finds none ends the connection, or on SRD is left to the firmware.
	FeatureRNRRetry
	// FeatureSolicitedOnly means that [CQConfig.SolicitedOnly] saves wake-ups.
	FeatureSolicitedOnly
	// FeatureWindows1 and FeatureWindows2 are the types of [MW].
	FeatureWindows1
	FeatureWindows2
	// FeatureMulticast is [QP.AttachMulticast].
	FeatureMulticast
	// FeatureFlush is [QP.PostFlush].
	FeatureFlush
	// FeatureOnDemand is [OnDemand].
	FeatureOnDemand
	// FeatureTimestamps is [CQConfig.Timestamps].
	FeatureTimestamps
	// FeatureChannels is a [Channel], and a CQ in any [Mode] but [BusyPoll].
	FeatureChannels
	// FeatureReplyAH is [QP.CreateReplyAH].
	FeatureReplyAH
	// FeatureDC is [QPTypeDCI] and [QPTypeDCT].
	FeatureDC
)

// featureRule says how to tell that a device lacks a feature.
type featureRule struct {
	name string
	// quirk is the feature's bit in the quirks table, if it has one.
	quirk quirks.Features
	// notOnIWARP is why the transport rules it out, if it does.
	notOnIWARP string
	// reported reads the device's attributes, if they tell.
	reported func(d *Device) bool
}

func hasCapability(flags verbs.DeviceCapFlags) func(*Device) bool {
	return func(d *Device) bool { return d.attr.OrigAttr.DeviceCapFlags&flags != 0 }
}

const (
	onlyRC      = "iWARP has only RC"
	windowType2 = verbs.IBV_DEVICE_MEM_WINDOW_TYPE_2A | verbs.IBV_DEVICE_MEM_WINDOW_TYPE_2B
)

var featureRules = [...]featureRule{
	FeatureRC:             {name: "RC", quirk: quirks.RC},
	FeatureUC:             {name: "UC", quirk: quirks.UC, notOnIWARP: onlyRC},
	FeatureUD:             {name: "UD", quirk: quirks.UD, notOnIWARP: onlyRC},
	FeatureSRD:            {name: "SRD", reported: func(d *Device) bool { return d.quirks.HasSRD }},
	FeatureConnect:        {name: "QP.Connect", quirk: quirks.RC, notOnIWARP: "iWARP connects only through package cm"},
	FeatureSRQ:            {name: "SRQ", reported: func(d *Device) bool { return d.attr.OrigAttr.MaxSRQ > 0 }},
	FeatureRead:           {name: "read", quirk: quirks.Read},
	FeatureWrite:          {name: "write", quirk: quirks.Write},
	FeatureSendImm:        {name: "send with immediate", quirk: quirks.SendImm},
	FeatureWriteImm:       {name: "write with immediate", quirk: quirks.WriteImm},
	FeatureSendInvalidate: {name: "send with invalidate", quirk: quirks.SendInvalidate},
	FeatureAtomics:        {name: "atomics", reported: func(d *Device) bool { return d.attr.OrigAttr.AtomicCap != verbs.IBV_ATOMIC_NONE }},
	FeatureInline:         {name: "inline data", quirk: quirks.Inline},
	FeatureRNRRetry:       {name: "RNR retry", quirk: quirks.RNRRetry, notOnIWARP: "on iWARP a message needs a posted receive"},
	FeatureSolicitedOnly:  {name: "solicited-only waits", quirk: quirks.SolicitedOnly},
	FeatureWindows1:       {name: "type 1 windows", quirk: quirks.Windows, reported: hasCapability(verbs.IBV_DEVICE_MEM_WINDOW)},
	FeatureWindows2:       {name: "type 2 windows", quirk: quirks.Windows, reported: hasCapability(windowType2)},
	FeatureMulticast:      {name: "multicast", reported: func(d *Device) bool { return d.attr.OrigAttr.MaxMcastGrp > 0 }},
	FeatureFlush:          {name: "flush", quirk: quirks.Flush, reported: func(d *Device) bool { return d.attr.DeviceCapFlagsEx&driver.FlushCapabilities != 0 }},
	FeatureOnDemand:       {name: "on-demand paging", reported: func(d *Device) bool { return d.attr.ODPCaps.GeneralCaps&verbs.IBV_ODP_SUPPORT != 0 }},
	FeatureTimestamps:     {name: "timestamps", quirk: quirks.Timestamps, reported: func(d *Device) bool { return d.attr.CompletionTimestampMask != 0 }},
	FeatureChannels:       {name: "completion channels", quirk: quirks.Channels},
	FeatureReplyAH:        {name: "QP.CreateReplyAH", quirk: quirks.ReplyAH, notOnIWARP: onlyRC},
	FeatureDC:             {name: "DC", reported: func(d *Device) bool { return d.quirks.HasDC && d.takesDCI() }},
}

// tryDCI asks the only way that there is, since mlx5 reports no capability for DC.
func (d *Device) tryDCI() bool {
	return !errors.Is(do(d, func() error {
		pd, err := d.driver.AllocPD()
		if err != nil {
			return err
		}
		err = d.tryQP(verbs.QPInitAttrEx{QPType: QPTypeDCI, PD: pd, CompMask: verbs.IBV_QP_INIT_ATTR_PD, Cap: verbs.QPCap{MaxSendWR: 1, MaxSendSGE: 1}})
		return errors.Join(err, d.driver.DeallocPD(pd))
	}), errors.ErrUnsupported)
}

// Features returns every feature.
func Features() []Feature {
	all := make([]Feature, len(featureRules))
	for i := range all {
		all[i] = Feature(i)
	}
	return all
}

// String names the feature.
func (f Feature) String() string {
	if int(f) >= len(featureRules) {
		return fmt.Sprintf("Feature(%d)", uint8(f))
	}
	return featureRules[f].name
}

// Supports returns nil, or an error that matches [errors.ErrUnsupported] and
// says why the device lacks a feature. A provider that this package does not
// know may still refuse one when it is used.
func (d *Device) Supports(f Feature) error {
	if err := made(d); err != nil {
		return err
	}
	if int(f) >= len(featureRules) {
		return invalid("unknown feature %d", uint8(f))
	}
	var reason string
	switch rule := &featureRules[f]; {
	case rule.notOnIWARP != "" && d.transport == verbs.IBV_TRANSPORT_IWARP:
		reason = rule.notOnIWARP
	case f == FeatureFlush && d.quirks.Release != 0 && d.quirks.Release < quirks.FlushRelease:
		reason = fmt.Sprintf("it needs rdma-core %d, and this is %d", quirks.FlushRelease, d.quirks.Release)
	case f == FeatureDC && d.quirks.Provider == "mlx5" && !d.quirks.HasDC:
		reason = "it needs libmlx5 as a shared library, and a call path other than PathNative"
	case d.quirks.Lacks&rule.quirk != 0:
		reason = fmt.Sprintf("the %s provider lacks it", d.quirks.Provider)
	case d.quirks.LacksOnIWARP&rule.quirk != 0 && d.transport == verbs.IBV_TRANSPORT_IWARP:
		reason = fmt.Sprintf("the %s provider lacks it on iWARP", d.quirks.Provider)
	case d.quirks.Unreported&rule.quirk != 0, rule.reported != nil && !rule.reported(d):
		reason = "the device does not report it"
	default:
		return nil
	}
	return fmt.Errorf("%v on %s: %w: %s", f, d.name, errors.ErrUnsupported, reason)
}

// explain adds to a device's refusal, which may be nil, that it lacks a feature.
func (d *Device) explain(err error, needs ...Feature) error {
	for _, f := range needs {
		if lack := d.Supports(f); lack != nil && err != nil {
			return fmt.Errorf("%w: %w", lack, err)
		}
	}
	return err
}
