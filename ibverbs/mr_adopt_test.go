package ibverbs

import (
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func (r *memoryRig) adopted(access Access) Buffer {
	memory := make([]byte, 8)
	raw := got(r.device.driver.RegMR(r.pd.raw, memory, verbs.AccessFlags(access)))(r)
	return got(r.pd.AdoptMR(raw, uint64(uintptr(unsafe.Pointer(&memory[0]))), access))(r).Buffer()
}

func TestAnAdoptedRegionIsNotFilledWherePollWouldCopyToIt(t *testing.T) {
	r := newMemoryRig(t, quirks.Quirks{CopiesSmallReceives: true})
	assert.ErrorIs(t, errorOf(r.qp(QPConfig{}).PostRecv(Recv{Buffer: r.adopted(LocalWrite)})), errors.ErrUnsupported)
}

func TestAReadIntoAnAdoptedRegionNeedsRemoteWriteOnIWARP(t *testing.T) {
	r := &memoryRig{tb: t, fake: memdev.Test(t, 1).MustAdd(t, memdev.Config{IWARP: true, Quirks: quirks.Of("cxgb4", 65)})}
	r.device = got(openOn(r.fake.Host(), ""))(r)
	defer r.device.Close()
	r.pd = got(r.device.AllocPD())(r)
	prepare := func(access Access) error {
		return errorOf(r.qp(QPConfig{}).PrepareSend(Send{Op: OpRead, Buffer: r.adopted(access), Remote: Remote{Len: 8}}))
	}
	assert.ErrorContains(t, prepare(LocalWrite), "an adopted region needs RemoteWrite")
	assert.NoError(t, prepare(LocalWrite|RemoteWrite))
}
