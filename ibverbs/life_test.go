package ibverbs

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// The verb stays blocked until all else has returned, so a call that waits for it is a deadlock.
func TestSlowVerbHoldsUpOnlyWhatDependsOnIt(t *testing.T) {
	for verb, slow := range map[memdev.Verb]func(*PD, *MR) error{
		memdev.RegMR:   func(pd *PD, _ *MR) error { _, err := pd.Alloc(1, 0); return err },
		memdev.DeregMR: func(_ *PD, mr *MR) error { return mr.Close() },
	} {
		t.Run(string(verb), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newMemoryRig(t, quirks.Quirks{})
				busy, spare := got(r.device.AllocPD())(r), got(r.device.AllocPD())(r)
				large := got(busy.Alloc(1, 0))(r)
				binder, aborted := r.pair(QPConfig{}, QPConfig{})
				mr, mw := got(r.pd.Alloc(8, WindowBind))(r), got(r.pd.AllocMW(verbs.IBV_MW_TYPE_2))(r)

				proceed, closed := make(chan struct{}), false
				r.fake.Intercept(func(v memdev.Verb) error {
					if v == verb {
						<-proceed
					}
					return nil
				})
				var calls sync.WaitGroup
				calls.Go(func() { assert.NoError(t, slow(busy, large)) })
				synctest.Wait()
				calls.Go(func() { closed = assert.NoError(t, busy.Close()) })
				synctest.Wait()

				require.NoError(t, spare.Close())
				got(binder.PostBind(1, mw, mr.Buffer(), RemoteRead))(r)
				require.NoError(t, aborted.Abort())
				require.NoError(t, r.qp(QPConfig{}).SendCQ().Close())
				assert.False(t, closed, "a PD closed under a verb that uses it")
				close(proceed)
				calls.Wait()
			})
		})
	}
}

// Every method that can return an error is called on a nil and on a zero receiver.
func TestNilAndZeroHandlesGiveAnErrorThatNamesThem(t *testing.T) {
	errorType := reflect.TypeFor[error]()
	for _, typ := range []reflect.Type{
		reflect.TypeFor[Device](), reflect.TypeFor[PD](), reflect.TypeFor[Channel](), reflect.TypeFor[CQ](), reflect.TypeFor[QP](),
		reflect.TypeFor[SRQ](), reflect.TypeFor[MR](), reflect.TypeFor[MW](), reflect.TypeFor[AH](), reflect.TypeFor[Pool](),
		reflect.TypeFor[RecvRing](), reflect.TypeFor[SendWindow](), reflect.TypeFor[Request](),
		reflect.TypeFor[SendChain](), reflect.TypeFor[RecvChain](),
	} {
		for name, receiver := range map[string]reflect.Value{"nil": reflect.Zero(reflect.PointerTo(typ)), "zero": reflect.New(typ)} {
			for method, call := range receiver.Methods() {
				signature := call.Type()
				if n := signature.NumOut(); n == 0 || signature.Out(n-1) != errorType {
					continue
				}
				t.Run(fmt.Sprint(name, " ", typ.Name(), ".", method.Name), func(t *testing.T) {
					results := call.Call(plausibleArguments(t.Context(), signature))
					err, _ := reflect.TypeAssert[error](results[len(results)-1])
					require.ErrorIs(t, err, ErrInvalid)
					assert.ErrorContains(t, err, "the "+typ.Name()+" is nil")
				})
			}
		}
	}
}

func plausibleArguments(ctx context.Context, signature reflect.Type) (arguments []reflect.Value) {
	for in := range signature.Ins() {
		value := reflect.Zero(in)
		switch {
		case in == reflect.TypeFor[context.Context]():
			value = reflect.ValueOf(ctx)
		case signature.IsVariadic() && len(arguments) == signature.NumIn()-1:
			value = reflect.Zero(in.Elem())
		case in.Kind() == reflect.Slice:
			value = reflect.MakeSlice(in, 1, 1)
		case in.Kind() == reflect.Pointer:
			value = reflect.New(in.Elem())
		case in.Kind() == reflect.Func:
			value = reflect.MakeFunc(in, func([]reflect.Value) []reflect.Value { panic("called") })
		}
		arguments = append(arguments, value)
	}
	return arguments
}

func TestNilAndZeroArgumentsAreNamed(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{})
	qp, _ := r.pair(QPConfig{}, QPConfig{})
	cq, ud, srq := qp.SendCQ(), r.qp(QPConfig{Type: verbs.IBV_QPT_UD}), got(r.pd.CreateSRQ(SRQConfig{}))(r)
	for _, c := range []struct {
		name string
		err  error
	}{
		{"SendCQ", errorOf(r.pd.CreateQP(QPConfig{}))},
		{"SendCQ", errorOf(r.pd.CreateQP(QPConfig{SendCQ: new(CQ)}))},
		{"RecvCQ", errorOf(r.pd.CreateQP(QPConfig{SendCQ: cq, RecvCQ: new(CQ)}))},
		{"SRQ", errorOf(r.pd.CreateQP(QPConfig{SendCQ: cq, SRQ: new(SRQ)}))},
		{"Channel", errorOf(r.device.CreateCQ(CQConfig{Channel: new(Channel)}))},
		{"CQ", errorOf(srq.CreateRecvRing(nil, 1, 1))},
		{"CQ", errorOf(srq.CreateRecvRing(new(CQ), 1, 1))},
		{"MR", errorOf(qp.PostSend(Send{Buffer: (*MR)(nil).Buffer()}))},
		{"MR", errorOf(qp.PostRecv(Recv{Buffer: new(MR).Slice(0, 1)}))},
		{"AH", errorOf(ud.PostSend(Send{To: new(AH)}))},
		{"MW", errorOf(qp.PostBind(1, nil, r.alloc(1).Buffer(), 0))},
		{"MW", errorOf(qp.PostBind(1, new(MW), r.alloc(1).Buffer(), 0))},
		{"handler", cq.Drain(t.Context(), nil)},
		{"context", errorOf(AdoptDevice(new(verbs.Context)))},
	} {
		assert.ErrorIs(t, c.err, ErrInvalid, c.name)
		assert.ErrorContains(t, c.err, c.name)
	}
}

func errorOf[T any](_ T, err error) error { return err }
