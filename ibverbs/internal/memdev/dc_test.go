package memdev

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const testDCKey = 0x1122334455667788

func (e *end) readyDC(kind verbs.QPType, last verbs.QPState) {
	attr := verbs.QPAttr{PortNum: 1, QPAccessFlags: remoteAll, PathMTU: verbs.IBV_MTU_1024, Timeout: 14, RetryCnt: 3, RNRRetry: forever}
	for attr.QPState = verbs.IBV_QPS_INIT; attr.QPState <= last; attr.QPState++ {
		required, _, _ := dcTransition(kind, attr.QPState-1, attr.QPState)
		require.NoError(e.t, e.ModifyQP(e.qp, &attr, verbs.IBV_QP_STATE|required))
	}
}

func (e *end) withDCT() *end {
	s := must(e.CreateSRQ(e.pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: depth}}))
	attr, target := e.initAttr(driver.DCT), *e
	attr.SRQ = s.Raw
	target.qp = must(e.CreateDCT(attr, testDCKey))
	target.qp.Recvs = s.Recvs
	require.Zero(e.t, target.qpn())
	target.readyDC(driver.DCT, verbs.IBV_QPS_RTR)
	return &target
}

func (e *end) withDCI() *end {
	e = e.withQP(driver.DCI)
	e.readyDC(driver.DCI, verbs.IBV_QPS_RTS)
	return e
}

func (e *end) postDC(to *end, key, id uint64, opcode verbs.WROpcode, length int) {
	e.peer = to
	wr, route := e.wr(id, opcode, e.sge(0, length)), routeTo(to.dev)
	*driver.SRDTarget(wr), *driver.DCKey(wr) = verbs.SendWRUD{AH: must(e.CreateAH(e.pd, &route)), RemoteQPN: to.qpn()}, key
	e.post(wr)
}

func TestOneInitiatorReachesManyTargetsInOrder(t *testing.T) {
	a, b := ends(t, must(Like("mlx5")))
	dci, near, far := a.withDCI(), open(t, a.dev).withDCT(), b.withDCT()
	a.memory[0] = 7
	dci.postDC(far, testDCKey, 1, verbs.IBV_WR_SEND, 8) // waits for a receive
	dci.postDC(near, testDCKey, 2, verbs.IBV_WR_RDMA_WRITE, 8)
	dci.postDC(near, testDCKey, 3, verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, 8)
	dci.postDC(near, testDCKey, 4, verbs.IBV_WR_RDMA_READ, 8)
	dci.expect()
	far.recv(9)
	dci.expect(outcome{id: 1}, outcome{id: 2}, outcome{id: 3}, outcome{id: 4})
	assert.Equal(t, far.qpn(), far.expect(outcome{id: 9})[0].QPNum)
	assert.Equal(t, []byte{7, 12, 12}, []byte{far.memory[0], near.memory[0], a.memory[0]})
	require.Error(t, postRecv(dci.qp.Recvs, 1))
}

func TestFailuresEndTheInitiatorAndNeverTheTarget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := ends(t, must(Like("mlx5")))
		target := b.withDCT()
		target.recv(8, 9)
		for _, c := range []struct {
			key    uint64
			length int
			want   verbs.WCStatus
		}{{1, 8, verbs.IBV_WC_RETRY_EXC_ERR}, {testDCKey, 65, verbs.IBV_WC_REM_INV_REQ_ERR}, {testDCKey, 8, success}} {
			dci := a.withDCI()
			dci.postDC(target, c.key, 1, verbs.IBV_WR_SEND, c.length)
			pass(time.Minute)
			dci.expect(outcome{1, c.want})
			assert.Equal(t, c.want != success, dci.state() == verbs.IBV_QPS_ERR)
		}
		target.expect(outcome{8, verbs.IBV_WC_LOC_LEN_ERR}, outcome{id: 9})
		for _, state := range []verbs.QPState{verbs.IBV_QPS_ERR, verbs.IBV_QPS_RESET, verbs.IBV_QPS_RTS} {
			require.Error(t, target.ModifyQP(target.qp, &verbs.QPAttr{QPState: state}, verbs.IBV_QP_STATE))
		}
		assert.Empty(t, target.events())
	})
}
