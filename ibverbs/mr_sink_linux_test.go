package ibverbs

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/memdev"
)

// dmabufSpy records the access of each registration, and the last descriptor, which must be open.
type dmabufSpy struct {
	accessSpy
	fd int
}

func (s *dmabufSpy) RegDMABufMR(pd *verbs.PD, fd int32, _, length, _ uint64, access verbs.AccessFlags) (*verbs.MR, error) {
	s.fd = int(fd)
	if err := unix.Fstat(s.fd, new(unix.Stat_t)); err != nil {
		return nil, err
	}
	return s.RegMR(pd, make([]byte, length), access)
}

func TestOnIWARPADMABufGetsRemoteWriteOnlyForARead(t *testing.T) {
	config, err := memdev.Like("i40iw")
	require.NoError(t, err)
	r := newMemoryRigOn(t, config)
	device := r.device
	qp := r.qp(QPConfig{})
	spy := &dmabufSpy{accessSpy: accessSpy{Device: device.driver}}
	device.driver = spy

	file := got(os.Open(os.DevNull))(r)
	mr := got(r.pd.RegisterDMABuf(int(file.Fd()), 0, 8, LocalWrite|RemoteRead))(r)
	require.NoError(t, file.Close())
	assert.Equal(t, []Access{LocalWrite | RemoteRead}, spy.asked)
	chain := got(qp.PrepareSend(Send{Op: OpRead, Buffer: mr.Buffer(), Remote: mr.Remote()}))(r)
	assert.Equal(t, []Access{LocalWrite | RemoteRead, LocalWrite | RemoteWrite}, spy.asked)
	assert.NotEqual(t, mr.lkey, chain.list.WRs[0].SGList.LKey)

	require.NoError(t, mr.Close())
	assert.ErrorIs(t, unix.Fstat(spy.fd, new(unix.Stat_t)), unix.EBADF)
}
