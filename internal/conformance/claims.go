package conformance

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/internal/rig"
)

// A device must not leave a check out by denying what it can do, nor fail obscurely at what it cannot.
func (s *Suite) TestFeatureWorksOrIsUnsupportedAsTheDeviceSays() {
	createQP := func(config ibverbs.QPConfig) func(*rig.Rig) error {
		return func(r *rig.Rig) error {
			config := config
			config.SendCQ = r.CQ(ibverbs.CQConfig{})
			if config.Type == 0 && !config.Flush && !r.Has(ibverbs.FeatureRC) {
				config.Type = verbs.IBV_QPT_UD
			}
			return failure(r.PD.CreateQP(config))
		}
	}
	post := func(op ibverbs.Op) func(*rig.Rig) error {
		return func(r *rig.Rig) error {
			qp, peer := r.RC()
			r.Recv(peer, ibverbs.Recv{Buffer: r.Text("12345678")})
			request, err := qp.StartSend(ibverbs.Send{Op: op, Buffer: r.Text("12345678"), Remote: r.Text("12345678").Remote()})
			if err != nil {
				return err
			}
			return failure(request.Wait(r.Context()))
		}
	}
	uses := map[ibverbs.Feature]func(*rig.Rig) error{
		ibverbs.FeatureRC:       createQP(ibverbs.QPConfig{Type: verbs.IBV_QPT_RC}),
		ibverbs.FeatureUC:       createQP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UC}),
		ibverbs.FeatureUD:       createQP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}),
		ibverbs.FeatureSRD:      createQP(ibverbs.QPConfig{Type: ibverbs.QPTypeSRD}),
		ibverbs.FeatureDC:       createQP(ibverbs.QPConfig{Type: ibverbs.QPTypeDCI}),
		ibverbs.FeatureInline:   createQP(ibverbs.QPConfig{MaxInline: 8}),
		ibverbs.FeatureFlush:    createQP(ibverbs.QPConfig{Flush: true}),
		ibverbs.FeatureRead:     post(ibverbs.OpRead),
		ibverbs.FeatureWrite:    post(ibverbs.OpWrite),
		ibverbs.FeatureSendImm:  post(ibverbs.OpSendImm),
		ibverbs.FeatureWriteImm: post(ibverbs.OpWriteImm),
		ibverbs.FeatureAtomics:  post(ibverbs.OpFetchAdd),
		ibverbs.FeatureConnect: func(r *rig.Rig) error {
			qp := r.QP(ibverbs.QPConfig{})
			return qp.Connect(qp.Endpoint(), ibverbs.ConnectConfig{})
		},
		ibverbs.FeatureMulticast: func(r *rig.Rig) error {
			return r.QP(ibverbs.QPConfig{Type: verbs.IBV_QPT_UD}).AttachMulticast(netip.MustParseAddr("ff0e::1234"), multicastLID)
		},
		ibverbs.FeatureSRQ:        func(r *rig.Rig) error { return failure(r.PD.CreateSRQ(ibverbs.SRQConfig{})) },
		ibverbs.FeatureWindows1:   func(r *rig.Rig) error { return failure(r.PD.AllocMW(verbs.IBV_MW_TYPE_1)) },
		ibverbs.FeatureWindows2:   func(r *rig.Rig) error { return failure(r.PD.AllocMW(verbs.IBV_MW_TYPE_2)) },
		ibverbs.FeatureOnDemand:   func(r *rig.Rig) error { return failure(r.PD.Alloc(1, ibverbs.OnDemand)) },
		ibverbs.FeatureTimestamps: func(r *rig.Rig) error { return failure(r.Device.CreateCQ(ibverbs.CQConfig{Timestamps: true})) },
	}
	for _, feature := range ibverbs.Features() {
		if use, ok := uses[feature]; ok {
			s.run(feature.String(), func(t *testing.T, r *rig.Rig) {
				if r.Has(feature) {
					assert.NoError(t, use(r))
				} else {
					assert.ErrorIs(t, use(r), errors.ErrUnsupported)
				}
			})
		}
	}
}

// Some releases of the rxe provider go wrong when the ring of an extended CQ wraps around.
func (s *Suite) TestExtendedCQIsSoundOrNotUsed() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{Extended: true, Size: 7})
	feed := r.Feed(cq)
	for range 20 {
		feed.Deliver(rig.Count(5)...)
		require.Equal(t, rig.Count(5), rig.IDs(r.Succeed(cq, 5)))
		r.Empty(cq)
	}
}

// On libibverbs 44 the extended QP ends before its slot for flush.
func (s *Suite) TestFlushOnAQPThatDidNotAskForItIsUnsupportedAndHarmless() {
	t, r := s.start()
	qp, _ := r.RC()
	target := r.Text(".....")
	assert.ErrorIs(t, qp.PostFlush(1, target.Remote(), verbs.IBV_FLUSH_GLOBAL), errors.ErrUnsupported)
	r.Do(qp, ibverbs.Send{Op: ibverbs.OpWrite, Buffer: r.Text("works"), Remote: target.Remote()})
	assert.Equal(t, "works", string(target.Bytes()))
}

func (s *Suite) TestModeratedCQStillWakesItsWaiter() {
	t, r := s.start()
	cq := r.CQ(ibverbs.CQConfig{})
	r.LeaveOut(cq.Moderate(2, 100*time.Microsecond))
	feed, sleeper := r.Feed(cq), r.Sleeper(cq, 1)
	feed.Deliver(1)
	assert.Equal(t, []uint64{1}, sleeper.IDs())
}
