package ibverbs

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// These quirks are ones that the in-memory device does not act out, so the tests look at what it is asked to do.

func TestLargeUnsignaledSendIsSignalledInSecretWhereItWouldBeReadLate(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{ReadsUnsignaledLate: true})
	qp, _ := r.pair(QPConfig{}, QPConfig{})
	memory := r.alloc(quirks.ZeroCopyFrom)
	write := func(size int) Send {
		return Send{Op: OpWrite, Flags: Unsignaled, Buffer: memory.Slice(0, size), Remote: memory.Remote()}
	}
	chain := got(qp.PrepareSend(write(quirks.ZeroCopyFrom-1), write(quirks.ZeroCopyFrom)))(r)
	for posts := range uint64(2) {
		got(chain.Post())(r)
		r.empty(qp.SendCQ())
		assert.Equal(t, posts+1, r.fake.Counts().Completions)
	}
}

func TestQPIsResetAndPolledBeforeItIsDestroyedWherePollWouldFollowIt(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{PollsDestroyedQP: true})
	qp, _ := r.pair(QPConfig{}, QPConfig{})
	var calls []memdev.Verb
	r.fake.Intercept(func(v memdev.Verb) error {
		calls = append(calls, v)
		return nil
	})
	require.NoError(t, qp.Close())
	r.fake.Intercept(nil)
	destroy := slices.Index(calls, memdev.DestroyQP)
	assert.Equal(t, []memdev.Verb{memdev.ModifyQP, memdev.PollCQ}, calls[destroy-2:destroy])
}

// withDMABuf is a driver whose dmabufs are plain memory.
type withDMABuf struct{ driver.Device }

func (d withDMABuf) RegDMABufMR(pd *verbs.PD, _ int32, _, length, _ uint64, access verbs.AccessFlags) (*verbs.MR, error) {
	return d.RegMR(pd, make([]byte, length), access)
}

func TestReceiveIntoADMABufIsRefusedWherePollWouldCopyIt(t *testing.T) {
	for _, copies := range []bool{false, true} {
		r := newMemoryRig(t, quirks.Quirks{CopiesSmallReceives: copies})
		r.device.driver = withDMABuf{r.device.driver}
		buffer := got(r.pd.RegisterDMABuf(3, 0, 64, RemoteWrite))(r).Buffer()
		qp := r.qp(QPConfig{})
		for range 2 { // the second post of a length takes the fast path
			assert.Equal(t, copies, errors.Is(errorOf(qp.PostRecv(Recv{Buffer: buffer})), errors.ErrUnsupported))
		}
	}
}

func TestWhatAProviderLacksIsUnsupportedWithTheReason(t *testing.T) {
	for provider, config := range map[string]QPConfig{
		"mana": {MaxInline: 8}, "efa": {Type: verbs.IBV_QPT_RC}, "hns": {Type: verbs.IBV_QPT_UC}, "mlx5": {Type: QPTypeSRD},
	} {
		r := newMemoryRig(t, quirks.Of(provider, 65))
		config.SendCQ = r.cq(CQConfig{})
		err := errorOf(r.pd.CreateQP(config))
		assert.ErrorIs(t, err, errors.ErrUnsupported, provider)
		assert.Regexp(t, "provider lacks it|does not report it", err)
	}
}
