package memdev

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestSendGathersAndScatters(t *testing.T) {
	for _, kind := range []verbs.QPType{rc, uc} {
		a, b := pair(t, Config{}, kind)
		copy(a.memory, "abc--defg")
		require.NoError(t, postRecv(b.qp.Recvs, 1, b.sge(0, 5), b.sge(10, 20)))
		wr := a.wr(2, verbs.IBV_WR_SEND_WITH_IMM, a.sge(0, 3), a.sge(5, 9))
		wr.SetImmData(ffi.ToBE32(0x01020304))
		a.post(wr)
		assert.Equal(t, verbs.IBV_WC_SEND, a.expect(outcome{id: 2})[0].Opcode)
		wc := b.expect(outcome{id: 1})[0]
		assert.Equal(t, "abcde\x00\x00\x00\x00\x00fg\x00", string(b.memory[:13]))
		assert.Equal(t, []uint32{7, b.qpn(), 0x01020304}, []uint32{wc.ByteLen, wc.QPNum, wc.ImmData().Host()})
		assert.Equal(t, verbs.IBV_WC_WITH_IMM, wc.WCFlags)
	}
}

func TestInlineDataIsCopiedAtThePost(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	data := []byte("unregistered, and too long")
	wr := a.wr(1, verbs.IBV_WR_SEND, verbs.NewSGE(data, 0))
	wr.SendFlags |= verbs.IBV_SEND_INLINE
	require.ErrorIs(t, a.try(wr), syscall.EINVAL)
	wr.SGList.Length = 12
	a.post(wr)
	clear(data)
	b.recv(2)
	a.expect(outcome{id: 1})
	assert.Equal(t, "unregistered", string(b.memory[:12]))
}

func TestOneSidedOperations(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	word := func(e *end) uint64 { return binary.NativeEndian.Uint64(e.memory) }
	for _, step := range []struct {
		opcode        verbs.WROpcode
		completion    verbs.WCOpcode
		local, remote uint64
	}{
		{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, 0, 0}, // 0 is not 5
		{verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, verbs.IBV_WC_FETCH_ADD, 0, 5},
		{verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WC_COMP_SWAP, 5, 9},
		{verbs.IBV_WR_RDMA_READ, verbs.IBV_WC_RDMA_READ, 9, 9},
		{verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WC_RDMA_WRITE, 77, 77},
	} {
		binary.NativeEndian.PutUint64(a.memory, 77)
		a.post(a.wr(1, step.opcode, a.sge(0, 8)))
		assert.Equal(t, step.completion, a.expect(outcome{id: 1})[0].Opcode)
		assert.Equal(t, []uint64{step.local, step.remote}, []uint64{word(a), word(b)}, step.opcode)
	}
	b.expect()

	require.NoError(t, postRecv(b.qp.Recvs, 2))
	a.post(a.wr(3, verbs.IBV_WR_RDMA_WRITE_WITH_IMM, a.sge(0, 100)))
	wc := b.expect(outcome{id: 2})[0]
	assert.Equal(t, verbs.IBV_WC_RECV_RDMA_WITH_IMM, wc.Opcode)
	assert.EqualValues(t, 100, wc.ByteLen)
	a.post(aimed(a.wr(4, verbs.IBV_WR_RDMA_READ), 0, 0))
	a.expect(outcome{id: 3}, outcome{id: 4})
}

func TestBadRequestsFailAsOnHardware(t *testing.T) {
	const write, read, send = verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_READ, verbs.IBV_WR_SEND
	limited := func(e *end, access verbs.AccessFlags) *verbs.MR { return must(e.RegMR(e.pd, e.memory, access)) }
	for name, c := range map[string]struct {
		build        func(a, b *end) *verbs.SendWR
		edit         func(*verbs.QPAttr)
		status, peer verbs.WCStatus
		event        verbs.EventType
	}{
		"local key": {status: verbs.IBV_WC_LOC_PROT_ERR, build: func(a, _ *end) *verbs.SendWR {
			return a.wr(1, write, verbs.NewSGE(a.memory[:8], a.mr.LKey+1))
		}},
		"local bounds": {status: verbs.IBV_WC_LOC_PROT_ERR, build: func(a, _ *end) *verbs.SendWR {
			sge := a.sge(8190, 8192)
			sge.Length++
			return a.wr(1, write, sge)
		}},
		"local access": {status: verbs.IBV_WC_LOC_PROT_ERR, build: func(a, _ *end) *verbs.SendWR {
			return a.wr(1, read, verbs.NewSGE(a.memory[:8], limited(a, 0).LKey))
		}},
		"another PD": {status: verbs.IBV_WC_LOC_PROT_ERR, build: func(a, _ *end) *verbs.SendWR {
			return a.wr(1, write, verbs.NewSGE(a.memory[:8], must(a.RegMR(must(a.AllocPD()), a.memory, 0)).LKey))
		}},
		"short atomic": {status: verbs.IBV_WC_LOC_LEN_ERR, build: func(a, _ *end) *verbs.SendWR {
			return a.wr(1, verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, a.sge(0, 4))
		}},
		"remote bounds": {status: verbs.IBV_WC_REM_ACCESS_ERR, event: verbs.IBV_EVENT_QP_ACCESS_ERR, build: func(a, b *end) *verbs.SendWR {
			return aimed(a.wr(1, write, a.sge(0, 8)), b.sge(8185, 8186).Addr, b.mr.RKey)
		}},
		"below the region": {status: verbs.IBV_WC_REM_ACCESS_ERR, event: verbs.IBV_EVENT_QP_ACCESS_ERR, build: func(a, b *end) *verbs.SendWR {
			return aimed(a.wr(1, write, a.sge(0, 8)), b.sge(0, 1).Addr-1, b.mr.RKey)
		}},
		"remote access": {status: verbs.IBV_WC_REM_ACCESS_ERR, event: verbs.IBV_EVENT_QP_ACCESS_ERR, build: func(a, b *end) *verbs.SendWR {
			return aimed(a.wr(1, write, a.sge(0, 8)), b.sge(0, 1).Addr, limited(b, verbs.IBV_ACCESS_REMOTE_READ).RKey)
		}},
		"old key": {status: verbs.IBV_WC_REM_ACCESS_ERR, event: verbs.IBV_EVENT_QP_ACCESS_ERR, build: func(a, b *end) *verbs.SendWR {
			for range 200 { // until its slot is in use again
				require.NoError(t, b.DeregMR(b.mr))
				b.mr = limited(b, everything)
				if b.mr.RKey>>8 == 1 {
					break
				}
			}
			require.EqualValues(t, 1, b.mr.RKey>>8)
			return aimed(a.wr(1, write, a.sge(0, 8)), b.sge(0, 1).Addr, 1<<8)
		}},
		"QP access": {
			status: verbs.IBV_WC_REM_INV_REQ_ERR, event: verbs.IBV_EVENT_QP_REQ_ERR, edit: func(attr *verbs.QPAttr) { attr.QPAccessFlags = 0 },
			build: func(a, _ *end) *verbs.SendWR { return a.wr(1, write, a.sge(0, 8)) },
		},
		"no reads served": {
			status: verbs.IBV_WC_REM_INV_REQ_ERR, event: verbs.IBV_EVENT_QP_REQ_ERR, edit: func(attr *verbs.QPAttr) { attr.MaxDestRdAtomic = 0 },
			build: func(a, _ *end) *verbs.SendWR { return a.wr(1, read, a.sge(0, 8)) },
		},
		"misaligned atomic": {status: verbs.IBV_WC_REM_INV_REQ_ERR, event: verbs.IBV_EVENT_QP_REQ_ERR, build: func(a, b *end) *verbs.SendWR {
			wr := a.wr(1, verbs.IBV_WR_ATOMIC_FETCH_AND_ADD, a.sge(0, 8))
			wr.WR.SetAtomic(verbs.SendWRAtomic{RemoteAddr: b.sge(4, 5).Addr, RKey: b.mr.RKey, CompareAdd: 1})
			return wr
		}},
		"short receive": {status: verbs.IBV_WC_REM_INV_REQ_ERR, peer: verbs.IBV_WC_LOC_LEN_ERR, build: func(a, b *end) *verbs.SendWR {
			b.recv(9)
			return a.wr(1, send, a.sge(0, 65))
		}},
		"read-only receive": {status: verbs.IBV_WC_REM_OP_ERR, peer: verbs.IBV_WC_LOC_PROT_ERR, build: func(a, b *end) *verbs.SendWR {
			require.NoError(t, postRecv(b.qp.Recvs, 9, verbs.NewSGE(b.memory, limited(b, 0).LKey)))
			return a.wr(1, send, a.sge(0, 8))
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			a, b := pair(t, Config{}, rc, func(attr *verbs.QPAttr) {
				if c.edit != nil {
					c.edit(attr)
				}
			})
			copy(a.memory, "must not arrive")
			a.recv(3)
			wr := unsignaled(c.build(a, b))
			wr.Next = unsignaled(a.wr(2, write, a.sge(0, 8)))
			a.post(wr)
			a.expect(outcome{1, c.status}, outcome{2, flushed}, outcome{3, flushed})
			assert.Equal(t, make([]byte, len(b.memory)), b.memory)
			assert.Equal(t, c.event != 0 || c.peer != success, b.state() == verbs.IBV_QPS_ERR)
			if c.peer != success {
				b.expect(outcome{9, c.peer})
			}
			assert.Equal(t, slices.DeleteFunc([]verbs.EventType{c.event}, func(e verbs.EventType) bool { return e == 0 }), append([]verbs.EventType{}, b.events()...))
		})
	}
}

func TestSlotsAreFreedByPolling(t *testing.T) {
	a, b := pair(t, Config{}, rc)
	write := func(id uint64) *verbs.SendWR { return a.wr(id, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8)) }
	a.post(unsignaled(write(1)))
	a.post(write(2))
	chain := unsignaled(write(3))
	chain.Next = unsignaled(write(4))
	chain.Next.Next = write(5)
	bad, err := a.qp.Sends.PostSend(chain)
	require.ErrorIs(t, err, syscall.ENOMEM)
	assert.EqualValues(t, 5, bad.WRID)
	a.expect(outcome{id: 2})
	a.post(unsignaled(write(5)))
	a.post(unsignaled(write(6)))
	a.expect()
	require.ErrorIs(t, a.try(write(7)), syscall.ENOMEM, "nothing covers the unsignalled requests")

	a.recv(1, 2, 3, 4)
	b.send(1)
	require.ErrorIs(t, postRecv(a.qp.Recvs, 5), syscall.ENOMEM)
	a.expect(outcome{id: 1})
	a.recv(5)
	assert.Equal(t, Counts{Sends: 6, Recvs: 5, Completions: 2}, a.dev.Counts())
}

// failsAfter checks that request 1 ends at that moment, and no earlier.
func failsAfter(a *end, wait time.Duration, status verbs.WCStatus) {
	a.t.Helper()
	time.Sleep(wait - 1)
	a.expect()
	time.Sleep(2 * time.Nanosecond)
	a.expect(outcome{1, status})
}

const retryTime = 4 * 4096 * time.Nanosecond << 14

func TestReceiverNotReady(t *testing.T) {
	retries := func(n uint8) func(*verbs.QPAttr) { return func(attr *verbs.QPAttr) { attr.RNRRetry = n } }
	bubble(t, "no retry", func(t *testing.T) {
		a, _ := pair(t, Config{}, rc, retries(0))
		a.send(1)
		a.expect(outcome{1, verbs.IBV_WC_RNR_RETRY_EXC_ERR})
	})
	bubble(t, "each request has its retries", func(t *testing.T) {
		a, b := pair(t, Config{}, rc, retries(3))
		a.send(0)
		a.send(1)
		time.Sleep(3 * time.Millisecond)
		b.recv(9)
		a.expect(outcome{id: 0})
		failsAfter(a, 3*1280*time.Microsecond, verbs.IBV_WC_RNR_RETRY_EXC_ERR)
		assert.Equal(t, verbs.IBV_QPS_RTS, b.state())
	})
	bubble(t, "for ever, while the peer lives", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		a.send(1)
		time.Sleep(time.Hour)
		require.NoError(t, b.DestroyQP(b.qp))
		failsAfter(a, retryTime, verbs.IBV_WC_RETRY_EXC_ERR)
	})
	bubble(t, "UC drops", func(t *testing.T) {
		a, b := pair(t, Config{}, uc)
		a.send(1)
		b.recv(2)
		a.expect(outcome{id: 1})
		b.expect()
	})
}

func TestSilentPeerUsesUpRetries(t *testing.T) {
	for name, silence := range map[string]func(a, b *end){
		"unreachable":   func(_, b *end) { b.dev.SetReachable(false) },
		"its link down": func(_, b *end) { b.dev.SetLink(false) },
		"our link down": func(a, _ *end) { a.dev.SetLink(false) },
		"failed QP":     func(_, b *end) { b.moveTo(verbs.IBV_QPS_ERR) },
		"failed device": func(_, b *end) { b.dev.Fail() },
		"address gone":  func(_, b *end) { require.NoError(t, b.dev.SetGIDs()) },
		"wrong PSN": func(a, b *end) {
			b.moveTo(verbs.IBV_QPS_RESET)
			b.connect(a, verbs.IBV_QPS_RTS)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			a, b := pair(t, Config{}, rc)
			a.post(unsignaled(a.wr(0, verbs.IBV_WR_RDMA_WRITE)))
			silence(a, b)
			a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
			failsAfter(a, retryTime, verbs.IBV_WC_RETRY_EXC_ERR)
		})
	}
}

func TestShortOutageLosesNothing(t *testing.T) {
	bubble(t, "link", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		b.recv(2)
		b.dev.SetLink(false)
		a.send(1)
		time.Sleep(retryTime / 2)
		b.dev.SetLink(true)
		a.expect(outcome{id: 1})
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_PORT_ERR, verbs.IBV_EVENT_PORT_ACTIVE}, b.events())
	})
	bubble(t, "peer not ready", func(t *testing.T) {
		a, b := ends(t, Config{})
		a, b = a.withQP(rc), b.withQP(rc)
		a.connect(b, verbs.IBV_QPS_RTS)
		a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
		a.expect()
		b.connect(a, verbs.IBV_QPS_RTR)
		a.expect(outcome{id: 1})
		assert.Equal(t, []verbs.EventType{verbs.IBV_EVENT_COMM_EST}, b.events())
	})
}

func TestQPConnectedToItself(t *testing.T) {
	a, _ := ends(t, Config{})
	a = a.withQP(rc)
	a.connect(a, verbs.IBV_QPS_RTS)
	a.recv(1, 2)
	a.post(a.wr(3, verbs.IBV_WR_SEND, a.sge(0, 65)))
	a.expect(outcome{1, verbs.IBV_WC_LOC_LEN_ERR}, outcome{3, verbs.IBV_WC_REM_INV_REQ_ERR}, outcome{2, flushed})
}

func TestDatagrams(t *testing.T) {
	for _, addrs := range [][2]string{{"192.0.2.7", "192.0.2.8"}, {"2001:db8::7", "2001:db8::8"}} {
		n := network(t)
		add := func(addr string) *end {
			return open(t, n.MustAdd(t, Config{Addr: netip.MustParseAddr(addr)})).withQP(ud)
		}
		a, b := join(add(addrs[0]), add(addrs[1]))
		copy(a.memory, "datagram")
		a.send(1) // no receive
		b.recv(2)
		wr := a.wr(3, verbs.IBV_WR_SEND, a.sge(0, 8))
		wr.WR.SetUD(verbs.SendWRUD{AH: a.ah, RemoteQPN: b.qpn(), RemoteQKey: testQKey + 1})
		a.post(wr)
		b.expect()
		a.send(4)
		a.expect(outcome{id: 1}, outcome{id: 3}, outcome{id: 4})
		wc := b.expect(outcome{id: 2})[0]
		assert.Equal(t, "datagram", string(b.memory[grhSize:wc.ByteLen]))
		assert.Equal(t, a.qpn(), wc.SrcQP)

		header, valid := address.ParseHeader((*[grhSize]byte)(b.memory))
		assert.True(t, valid)
		assert.Equal(t, addrs, [2]string{header.From.String(), header.To.String()})
		a.recv(5, 6)
		b.send(7)
		a.expect(outcome{id: 5})

		a.post(a.wr(8, verbs.IBV_WR_SEND, a.sge(0, 4097)))
		a.send(9)
		b.send(10)
		a.expect(outcome{8, verbs.IBV_WC_LOC_LEN_ERR}, outcome{9, flushed}, outcome{id: 6})
		assert.Equal(t, verbs.IBV_QPS_SQE, a.state())
		a.moveTo(verbs.IBV_QPS_RTS)
		a.send(11)
		a.expect(outcome{id: 11})
	}
}

func TestMulticast(t *testing.T) {
	a, b := pair(t, Config{}, ud)
	route := routeTo(b.dev)
	route.GRH.DGID = gidOf(netip.MustParseAddr("239.1.1.1"))
	group, wr := &route.GRH.DGID, a.wr(1, verbs.IBV_WR_SEND)
	wr.WR.SetUD(verbs.SendWRUD{AH: must(a.CreateAH(a.pd, &route)), RemoteQPN: multicastQPN, RemoteQKey: testQKey})
	for _, e := range []*end{a, b, b} {
		require.NoError(t, e.AttachMcast(e.qp.Raw, group, 0))
		e.recv(2)
	}
	a.post(wr)
	a.expect(outcome{id: 2}, outcome{id: 1})
	b.expect(outcome{id: 2})
	require.ErrorIs(t, b.DestroyQP(b.qp), syscall.EBUSY)
	require.NoError(t, b.DetachMcast(b.qp.Raw, group, 0))
	require.ErrorIs(t, b.DetachMcast(b.qp.Raw, group, 0), syscall.EINVAL)
	a.post(wr)
	b.expect()
}

func TestSRDCompletesOutOfOrderBySeed(t *testing.T) {
	order := func(seed uint64) (ids []uint64) {
		n, config := NewNetwork(seed), Config{Quirks: quirks.Quirks{HasSRD: true}}
		a, b := join(open(t, n.MustAdd(t, config)).withQP(driver.SRD), open(t, n.MustAdd(t, config)).withQP(driver.SRD))
		for id := range uint64(40) {
			if a.post(a.wr(id, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8))); id%depth == depth-1 {
				for _, wc := range a.poll() {
					ids = append(ids, wc.WRID)
				}
			}
		}
		a.post(aimed(a.wr(1, verbs.IBV_WR_RDMA_READ, a.sge(0, 8)), 0, 0))
		a.expect(outcome{1, verbs.IBV_WC_REM_ACCESS_ERR})
		b.recv(2)
		a.send(3)
		assert.EqualValues(t, 8, b.expect(outcome{id: 2})[0].ByteLen)
		return ids
	}
	ids := order(1)
	assert.False(t, slices.IsSorted(ids))
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 40)
	assert.Equal(t, ids, order(1))
	assert.NotEqual(t, ids, order(2))
}

func TestWindows(t *testing.T) {
	info := func(b *end) verbs.MWBindInfo {
		return verbs.MWBindInfo{MR: b.mr, Addr: b.sge(8, 9).Addr, Length: 8, MWAccessFlags: verbs.IBV_ACCESS_REMOTE_WRITE}
	}
	writes := func(a *end, offset int, key uint32) bool {
		a.post(aimed(a.wr(1, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8)), a.peer.sge(offset, offset+1).Addr, key))
		return a.poll()[0].Status == success
	}
	again := func(a, b *end) *end {
		a, _ = join(a.withQP(rc), b.withQP(rc))
		return a
	}
	bind := func(b *end, mw *verbs.MW, status verbs.WCStatus) uint32 {
		wr := b.wr(1, verbs.IBV_WR_BIND_MW)
		wr.SetBindMW(verbs.SendWRBindMW{MW: mw, RKey: verbs.IncRKey(mw.RKey), BindInfo: info(b)})
		b.post(wr)
		b.expect(outcome{1, status})
		return verbs.IncRKey(mw.RKey)
	}
	keyed := func(wr *verbs.SendWR, key uint32) *verbs.SendWR {
		wr.SetInvalidateRKey(key)
		return wr
	}
	t.Run("type 1", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		mw := must(b.AllocMW(b.pd, verbs.IBV_MW_TYPE_1))
		unbound := mw.RKey
		assert.False(t, writes(again(a, b), 8, unbound))
		require.NoError(t, b.BindMW(b.qp, mw, &verbs.MWBind{WRID: 1, SendFlags: signaled, BindInfo: info(b)}))
		assert.Equal(t, verbs.IBV_WC_BIND_MW, b.expect(outcome{id: 1})[0].Opcode)
		assert.True(t, writes(again(a, b), 8, mw.RKey))
		assert.False(t, writes(again(a, b), 9, mw.RKey))
		assert.False(t, writes(again(a, b), 8, unbound))
		require.ErrorIs(t, b.DeregMR(b.mr), syscall.EBUSY)
		b.post(keyed(b.wr(2, verbs.IBV_WR_LOCAL_INV), mw.RKey))
		b.expect(outcome{2, verbs.IBV_WC_MW_BIND_ERR})
		require.NoError(t, b.DeallocMW(mw))
		require.NoError(t, b.DeregMR(b.mr))
	})
	t.Run("type 2", func(t *testing.T) {
		a, b := pair(t, Config{}, rc)
		mw := must(b.AllocMW(b.pd, verbs.IBV_MW_TYPE_2))
		key := bind(b, mw, success)
		assert.True(t, writes(a, 8, key))
		assert.False(t, writes(again(a, b), 8, key), "through another QP")
		bind(again(a, b).peer, mw, verbs.IBV_WC_MW_BIND_ERR)
		b.post(keyed(b.wr(2, verbs.IBV_WR_LOCAL_INV), key))
		b.recv(3)
		b.expect(outcome{id: 2})
		key = bind(b, mw, success)
		a.post(keyed(unsignaled(a.wr(4, verbs.IBV_WR_SEND_WITH_INV)), key))
		wc := b.expect(outcome{id: 3})[0]
		assert.Equal(t, verbs.IBV_WC_WITH_INV, wc.WCFlags)
		assert.Equal(t, key, wc.InvalidatedRKey())
		assert.False(t, writes(a, 8, key))
	})
}

func TestFlushChecksRangeAndAccess(t *testing.T) {
	for _, c := range []struct {
		length    uint64
		placement verbs.PlacementType
		status    verbs.WCStatus
	}{
		{8192, verbs.IBV_FLUSH_GLOBAL, success},
		{8193, verbs.IBV_FLUSH_GLOBAL, verbs.IBV_WC_REM_ACCESS_ERR},
		{8, verbs.IBV_FLUSH_PERSISTENT, verbs.IBV_WC_REM_ACCESS_ERR},
	} {
		a, b := ends(t, Config{})
		a, b = join(a.withQP(rc, func(attr *verbs.QPInitAttrEx) { attr.SendOpsFlags = verbs.IBV_QP_EX_WITH_FLUSH }), b.withQP(rc))
		flush := driver.Flush{ID: 1, Addr: b.sge(0, 1).Addr, Key: b.mr.RKey, Length: c.length, Placement: c.placement}
		require.ErrorIs(t, b.PostFlush(b.qp, flush), syscall.EINVAL)
		require.NoError(t, a.PostFlush(a.qp, flush))
		a.expect(outcome{1, c.status})
	}
}
