package lifetime

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// family logs what happens to its nodes.
type family struct {
	root    Node
	log     []string
	refuses string
}

var errRefused = errors.New("refused")

func (f *family) spec(name string, rank Rank) Spec {
	return Spec{Rank: rank, Release: func() { f.log = append(f.log, "release "+name) }, Destroy: func() error {
		if f.log = append(f.log, name); f.refuses == name {
			return errRefused
		}
		return nil
	}}
}

func newFamily() *family {
	f := new(family)
	f.root.Root(f.spec("root", 0))
	return f
}

func (f *family) add(name string, rank Rank, parents ...*Node) *Node {
	n := new(Node)
	n.Link(f.spec(name, rank), parents...)
	return n
}

func TestDependentsCloseFirstByRankAndThenNewestFirst(t *testing.T) {
	f := newFamily()
	late, old := f.add("late", 2, &f.root), f.add("old", 1, &f.root)
	f.add("new", 1, &f.root)
	f.add("shared", 0, late, old)
	for range 2 {
		require.NoError(t, f.root.Close())
	}
	assert.Equal(t, []string{
		"new", "release new", "shared", "release shared", "old", "release old", "late", "release late", "root", "release root",
	}, f.log)
}

func TestRefusalKeepsTheParentsAndIsTriedAgain(t *testing.T) {
	f := newFamily()
	f.add("child", 0, &f.root)
	f.refuses = "child"
	require.ErrorIs(t, f.root.Close(), errRefused)
	f.refuses = ""
	require.NoError(t, f.root.Close())
	assert.Equal(t, []string{"child", "child", "release child", "root", "release root"}, f.log)
}

func TestEvictLeavesReleasingToClose(t *testing.T) {
	f := newFamily()
	child := f.add("child", 0, &f.root)
	f.refuses = "child"
	require.ErrorIs(t, f.root.Evict(), errRefused)
	assert.False(t, child.Hold())
	assert.False(t, child.Closed())
	require.NoError(t, f.root.Close())
	assert.Equal(t, []string{"child", "root", "release child", "release root"}, f.log)
}

func TestCloseWaitsForAHolderAndClosesWhatItMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFamily()
		require.True(t, f.root.Hold())
		require.NoError(t, f.root.CloseIfUnused())
		var closing sync.WaitGroup
		for range 2 {
			closing.Go(func() { assert.NoError(t, f.root.Close()) })
		}
		synctest.Wait()
		assert.False(t, f.root.Hold())
		assert.Empty(t, f.log)

		f.add("child", 0, &f.root)
		f.root.Unhold()
		closing.Wait()
		assert.Equal(t, []string{"child", "release child", "root", "release root"}, f.log)
	})
}

func TestRelinkedNodeClosesWithItsNewParent(t *testing.T) {
	f := newFamily()
	before, after := f.add("before", 0, &f.root), f.add("after", 0, &f.root)
	moved := f.add("moved", 0, before)
	moved.Relink(after)
	require.NoError(t, errors.Join(before.CloseIfUnused(), after.CloseIfUnused()))
	assert.Equal(t, []bool{true, false, false}, []bool{before.Closed(), after.Closed(), moved.Closed()})
	require.NoError(t, after.Close())
	assert.True(t, moved.Closed())
}

func TestNoticeComesWhenTheLastUserHasGone(t *testing.T) {
	for name, use := range map[string]func(*family) (end func() error){
		"dependent": func(f *family) func() error {
			child := f.add("child", 0, &f.root)
			require.NoError(t, f.add("sibling", 0, &f.root).Close())
			f.add("grandchild", 0, child)
			return child.Close
		},
		"holder": func(f *family) func() error {
			require.True(t, f.root.Hold())
			return func() error { f.root.Unhold(); return nil }
		},
		"closed with its dependent": func(f *family) func() error {
			f.add("child", 0, &f.root)
			return f.root.Close
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, notices := newFamily(), 0
			end := use(f)
			closed, err := f.root.CloseOrNotify(func() {
				notices++
				assert.NoError(t, f.root.CloseIfUnused())
			})
			require.NoError(t, err)
			assert.False(t, closed || f.root.Closed(), name)
			require.NoError(t, end())
			synctest.Wait()
			assert.Equal(t, 1, notices, name)
			assert.Equal(t, "release root", f.log[len(f.log)-1], name)
		})
	}
}
