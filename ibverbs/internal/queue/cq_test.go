package queue

import (
	"go/build"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/errs"
)

func (cq *testCQ) sizes() (sizes []int) {
	for _, hw := range cq.Devices() {
		sizes = append(sizes, int(hw.Raw.CQE))
	}
	return sizes
}

func TestCQGrowsForItsQueues(t *testing.T) {
	for name, c := range map[string]struct {
		rules   CQRules
		refuses bool
		want    []int
	}{
		"by resizing":              {CQRules{Resizes: true}, false, []int{32}},
		"by adding":                {CQRules{}, false, []int{8, 16, 32}},
		"when a resize is refused": {CQRules{Resizes: true}, true, []int{8, 16, 32}},
		"up to the largest size":   {CQRules{Resizes: true, MaxSize: 16}, false, []int{16, 16}},
		"with half in use":         {CQRules{Half: true}, false, []int{8, 16, 32, 64}},
	} {
		t.Run(name, func(t *testing.T) {
			cq := newCQ(t, 8, c.rules)
			cq.refusesResize = c.refuses
			cq.Grow(cq)
			for range 2 { // the second round finds the room of the first
				var qps []*testQP
				for qpn := range uint32(4) {
					qps = append(qps, cq.newQP(qpn, Rules{Depth: 4}, nil))
				}
				assert.Equal(t, c.want, cq.sizes())
				for _, qp := range qps {
					all(qp.post(nil, Entry{ID: 1}))
					qp.complete(&qp.sent, success, 0)
					cq.expect(end{1, success})
					qp.close()
				}
			}
		})
	}
}

func TestQueueThatNoCQHoldsIsRefused(t *testing.T) {
	cq := newCQ(t, 8, CQRules{Resizes: true, MaxSize: 16})
	cq.Grow(cq)
	_, _, err := cq.Reserve(17, nil)
	assert.ErrorIs(t, err, errs.ErrInvalid)
}

func TestSRQHasItsRoomOnceAndUntilItsLastQPLeaves(t *testing.T) {
	cq, srq := newCQ(t, 8, CQRules{Resizes: true}), newSRQ(t, 100)
	cq.Grow(cq)
	a, b := cq.newQP(1, Rules{}, srq), cq.newQP(2, Rules{}, srq)
	assert.Equal(t, []int{100}, cq.sizes())
	a.close()
	assert.Equal(t, 100, cq.first.need)
	b.close()
	assert.Zero(t, cq.first.need)
}

func (qp *testQP) take() (ends []end, err error) {
	qp.Locked(func() {
		var wcs []verbs.WC
		wcs, err = qp.Take(nil)
		ends = endsOf(wcs)
	})
	return ends, err
}

func TestTakeLeavesTheCompletionsOfAnotherQPOfTheSameNumber(t *testing.T) {
	for others := range uint64(4) { // few make the backlog close its holes, and more do not
		cq, old := oneQP(t, Rules{Depth: 4})
		var want []end
		for i := range others {
			all(old.post(nil, Entry{ID: i}))
			old.complete(&old.sent, success, int(i))
			want = append(want, end{i, success})
		}
		old.Poll()
		old.close()
		qp := cq.newQP(1, Rules{Depth: 2}, nil)
		for round := range 2 {
			all(qp.post(nil, numbered(8, 9)...))
			qp.complete(&qp.sent, success, 2*round, 2*round+1)
			got, err := qp.take()
			require.NoError(t, err)
			assert.Equal(t, []end{{8, success}, {9, success}}, got)
		}
		cq.expect(want...)
	}
}

func TestFailedCQGivesWhatHadCompletedAndThenItsError(t *testing.T) {
	cq, qp := oneQP(t, Rules{Depth: 4})
	all(qp.post(nil, numbered(1, 2)...))
	qp.complete(&qp.sent, success, 0)
	assert.Equal(t, []Owner{qp}, cq.Abandon(syscall.EOVERFLOW))
	_, err := qp.post(nil, Entry{})
	require.ErrorIs(t, err, syscall.EOVERFLOW)
	cq.expect(end{1, success}) // and no error, since the device may still have the other
	qp.Locked(qp.Flush)
	cq.Fail(syscall.EOVERFLOW)
	_, err = cq.Poll(make([]verbs.WC, 1))
	require.ErrorIs(t, err, syscall.EOVERFLOW)
	ended, err := qp.take()
	require.ErrorIs(t, err, syscall.EOVERFLOW)
	assert.Equal(t, []end{{2, flushed}}, ended)
}

func TestFIFOKeepsItsOrderAsItGrowsAndWraps(t *testing.T) {
	var f FIFO[int]
	for pushed, popped := 0, 0; pushed < 200; pushed += 3 {
		*f.Push() = pushed
		f.Append([]int{pushed + 1, pushed + 2})
		for range 2 {
			require.Equal(t, popped, *f.Pop())
			popped++
		}
	}
}

// The rules come in as values, so that neither package can ask who the provider is.
func TestCoreKnowsNeitherQPNorProvider(t *testing.T) {
	for dir, allowed := range map[string][]string{
		".":          {"verbs", "ffi", "drain", "driver", "errs", "pollex", "queuelock"},
		"../qpstate": nil,
	} {
		pkg, err := build.ImportDir(dir, 0)
		require.NoError(t, err)
		for _, imported := range pkg.Imports {
			if strings.Contains(imported, ".") {
				assert.Contains(t, allowed, path.Base(imported), dir)
			}
		}
	}
}

// A QP has no number and takes no shared receive between the destruction of the device's QP and the reset that makes another.
func TestQPThatHasLeftIsStillToldOfItsQueues(t *testing.T) {
	for name, expose := range map[string]func(*testCQ, *testSRQ){
		"CQ":  func(cq *testCQ, _ *testSRQ) { cq.Expose() },
		"SRQ": func(_ *testCQ, srq *testSRQ) { srq.Expose() },
	} {
		cq, srq := newCQ(t, 8, CQRules{}), newSRQ(t, 4)
		qp := cq.newQP(1, Rules{Depth: 1}, srq)
		qp.Locked(func() {
			qp.Leave()
			srq.Leave(&qp.Pair, true)
		})
		assert.Len(t, srq.Members(0), 1)
		expose(cq, srq)
		assert.True(t, qp.Exposed(), name)
		cq.Abandon(syscall.EOVERFLOW)
		_, err := qp.post(nil, Entry{})
		assert.ErrorIs(t, err, syscall.EOVERFLOW)
		qp.close()
		assert.Zero(t, len(cq.linked)+len(srq.linked))
	}
}
