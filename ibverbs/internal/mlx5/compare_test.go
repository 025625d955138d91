//go:build linux && !nordma && (amd64 || arm64)

package mlx5

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/mlx5dv"
	"github.com/genverbs/verbs/ffi"
	"github.com/genverbs/verbs/internal/emulated"
	"github.com/genverbs/verbs/internal/rawtest"
)

// traffic makes random requests for a twin. Nearly all succeed, unless it is faulty.
type traffic struct {
	*twin
	*rand.Rand
	faulty   bool
	accepted int
	seen     map[string]int
}

func (f *traffic) oneIn(n int) bool { return f.IntN(n) == 0 }

func (f *traffic) key(valid uint32) uint32 {
	if f.faulty && f.oneIn(200) {
		return f.Uint32()
	}
	return valid
}

func (f *traffic) address() uint64 { return uint64(uintptr(f.mr.Addr)) + 8*f.Uint64N(1024) }

// buffers returns up to most buffers of up to total bytes together, some of them empty.
func (f *traffic) buffers(most, total uint32) []verbs.SGE {
	sges := make([]verbs.SGE, f.Uint32N(most+1))
	for i := range sges {
		sges[i] = verbs.SGE{Addr: f.address(), LKey: f.key(f.mr.LKey)}
		if !f.oneIn(8) {
			sges[i].Length = f.Uint32N(total + 1)
			total -= sges[i].Length
		}
	}
	return sges
}

func (f *traffic) opcode() verbs.WROpcode {
	for {
		opcode := verbs.WROpcode(f.IntN(len(operations)))
		if f.oneIn(2) {
			opcode = []verbs.WROpcode{verbs.IBV_WR_SEND, verbs.IBV_WR_RDMA_WRITE}[f.IntN(2)]
		}
		// These need a window in the right state, and often fail.
		risky := opcode == verbs.IBV_WR_SEND_WITH_INV || opcode == verbs.IBV_WR_LOCAL_INV
		if operations[opcode].types>>f.qp.QPType&1 != 0 && (!risky || f.faulty && f.oneIn(4)) {
			return opcode
		}
	}
}

func (f *traffic) send() *verbs.SendWR {
	wr := &verbs.SendWR{WRID: f.Uint64(), Opcode: f.opcode(), SendFlags: verbs.SendFlags(f.IntN(8))}
	wr.SetImmData(ffi.BE32(f.Uint32()))
	wr.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: f.address(), RKey: f.key(f.mr.RKey)})
	if f.qp.QPType == verbs.IBV_QPT_UD {
		wr.WR.SetUD(verbs.SendWRUD{AH: f.ah, RemoteQPN: f.key(f.qp.QPNum) & indexMask, RemoteQKey: f.key(rawtest.QKey)})
	}
	switch wr.Opcode {
	case verbs.IBV_WR_BIND_MW:
		wr.SetBindMW(f.bind())
		return wr
	case verbs.IBV_WR_LOCAL_INV:
		wr.SetInvalidateRKey(f.key(f.windows[1].RKey))
		return wr
	case verbs.IBV_WR_ATOMIC_CMP_AND_SWP, verbs.IBV_WR_ATOMIC_FETCH_AND_ADD:
		wr.WR.SetAtomic(verbs.SendWRAtomic{RemoteAddr: f.address(), RKey: f.key(f.mr.RKey), CompareAdd: f.Uint64(), Swap: f.Uint64()})
		wr.SetSGList([]verbs.SGE{{Addr: f.address(), Length: 8 + f.Uint32N(2), LKey: f.mr.LKey}})
		return wr
	case verbs.IBV_WR_SEND_WITH_INV:
		wr.SetInvalidateRKey(f.key(f.windows[1].RKey))
	}
	most := f.attr.Cap.MaxSendSGE
	switch {
	case f.oneIn(300):
		wr.SetSGList(make([]verbs.SGE, most+1))
	case wr.Opcode != verbs.IBV_WR_RDMA_READ && f.oneIn(3):
		wr.SendFlags |= verbs.IBV_SEND_INLINE
		wr.SetSGList(f.buffers(most, f.attr.Cap.MaxInlineData))
	default:
		wr.SetSGList(f.buffers(most, 1000))
	}
	return wr
}

func (f *traffic) bind() verbs.SendWRBindMW {
	mw := f.windows[0]
	if f.faulty && f.oneIn(8) {
		mw = f.windows[1]
	}
	bind := verbs.SendWRBindMW{MW: mw, RKey: f.Uint32(), BindInfo: verbs.MWBindInfo{
		MR: f.mr, Addr: f.address(), Length: 100 * f.Uint64N(5), MWAccessFlags: verbs.AccessFlags(f.IntN(64)),
	}}
	if mw.Type == verbs.IBV_MW_TYPE_2 {
		bind.RKey = mw.RKey
	}
	return bind
}

func (f *traffic) recv() *verbs.RecvWR {
	sges := f.buffers(f.attr.Cap.MaxRecvSGE-1, 100)
	if !f.faulty || !f.oneIn(100) {
		sges = append(sges, verbs.SGE{Addr: f.address(), Length: 1100, LKey: f.key(f.mr.LKey)})
	}
	if f.oneIn(300) {
		sges = make([]verbs.SGE, f.attr.Cap.MaxRecvSGE+1)
	}
	wr := &verbs.RecvWR{WRID: f.Uint64()}
	wr.SetSGList(sges)
	return wr
}

func (f *traffic) chainLength() int { return 1 + f.IntN(2)*f.IntN(8) }

func (f *traffic) postSends() {
	var chain *verbs.SendWR
	for i := range f.chainLength() {
		wr := f.send()
		// A queue of unsignalled requests would stay full.
		if i == 0 && f.oneIn(2) || f.native.send.posted%2 == 0 {
			wr.SendFlags |= verbs.IBV_SEND_SIGNALED
		}
		wr.Next, chain = chain, wr
	}
	for bad := f.postSend(chain); chain != bad; chain = chain.Next {
		f.accepted++
	}
}

func (f *traffic) postRecvs() {
	var chain *verbs.RecvWR
	for range f.chainLength() {
		wr := f.recv()
		wr.Next, chain = chain, wr
	}
	for bad := f.postRecv(chain); chain != bad; chain = chain.Next {
		f.accepted++
	}
}

func (f *traffic) run(requests int) {
	f.reconnect()
	for idle := 0; f.accepted < requests; idle++ {
		before := f.accepted
		switch choice := f.IntN(20); {
		case choice < 7:
			f.postSends()
		case choice < 12:
			f.postRecvs()
		case choice < 13:
			f.arm(f.oneIn(2))
		default:
			f.take()
		}
		if f.accepted != before {
			idle = 0
		} else if idle > 100 {
			f.reconnect() // the queue is full of unsignalled requests
		}
	}
}

func (f *traffic) take() {
	f.step()
	failed := false
	for _, wc := range f.poll(1 + f.IntN(20)) {
		if wc.Status == verbs.IBV_WC_SUCCESS {
			f.seen[wc.Opcode.String()]++
		} else {
			f.seen[wc.Status.String()]++
			failed = true
		}
	}
	if failed && f.oneIn(2) {
		f.reconnect()
	}
}

// The rings are small, so that entries wrap around at every offset. One twin
// never fails and so is never reset, which takes its 16-bit counters around too.
func TestSameBytesAsTheLibrary(t *testing.T) {
	emulated.Device(t) // without one, skip the totals too
	seen, direct, total := map[string]int{}, map[string]int{}, 0
	for i, c := range []struct {
		shape
		faulty   bool
		requests int
	}{
		{shape{kind: verbs.IBV_QPT_RC, depth: 8, sges: 4, inline: 300}, true, 30_000},
		{shape{kind: verbs.IBV_QPT_RC, depth: 16, sges: 1}, true, 20_000},
		{shape{kind: verbs.IBV_QPT_RC, depth: 8, sges: 1, inline: 200}, true, 20_000},
		{shape{kind: verbs.IBV_QPT_RC, depth: 4, sges: 20, inline: 60, firstRegister: true}, true, 15_000},
		{shape{kind: verbs.IBV_QPT_UC, depth: 8, sges: 3, inline: 100}, true, 15_000},
		{shape{kind: verbs.IBV_QPT_UD, depth: 8, sges: 6, inline: 400}, true, 20_000},
		{shape{kind: verbs.IBV_QPT_UD, depth: 32, sges: 1, signalAll: 1}, false, 170_000},
	} {
		t.Run(fmt.Sprint(i, c.kind), func(t *testing.T) {
			f := &traffic{twin: newTwin(t, c.shape), Rand: rand.New(rand.NewPCG(13, uint64(i))), faulty: c.faulty, seen: seen}
			for i := range f.memory {
				f.memory[i] = byte(f.Uint32())
			}
			f.direct = direct
			f.run(c.requests)
			total += f.accepted
			if !c.faulty {
				assert.Greater(t, min(f.native.send.blocks, f.native.recv.posted), uint32(1<<16), "the counters did not go around")
			}
		})
	}
	t.Logf("%d requests: %v", total, seen)
	for _, kind := range []fmt.Stringer{
		verbs.IBV_WC_SEND, verbs.IBV_WC_RDMA_WRITE, verbs.IBV_WC_RDMA_READ, verbs.IBV_WC_COMP_SWAP, verbs.IBV_WC_FETCH_ADD,
		verbs.IBV_WC_BIND_MW, verbs.IBV_WC_LOCAL_INV, verbs.IBV_WC_RECV, verbs.IBV_WC_RECV_RDMA_WITH_IMM,
		verbs.IBV_WC_WR_FLUSH_ERR, verbs.IBV_WC_LOC_PROT_ERR, verbs.IBV_WC_LOC_LEN_ERR, verbs.IBV_WC_REM_ACCESS_ERR,
	} {
		assert.Positive(t, seen[kind.String()], "no completion was %v", kind)
	}
	assert.Positive(t, direct["receive"])
	assert.Positive(t, direct["IBV_WR_RDMA_READ buffer"])
	for _, opcode := range []verbs.WROpcode{verbs.IBV_WR_SEND, verbs.IBV_WR_SEND_WITH_IMM, verbs.IBV_WR_RDMA_WRITE, verbs.IBV_WR_RDMA_WRITE_WITH_IMM} {
		for _, data := range []string{"buffer", "inline", "empty"} {
			assert.Positive(t, direct[opcode.String()+" "+data], "PostOne had no %v that was %s", opcode, data)
		}
	}
}

// The emulated adapter leaves many fields zero and gives few syndromes, so this
// overwrites its entries with random ones.
func TestSameCompletionsFromAnyEntry(t *testing.T) {
	f := &traffic{twin: newTwin(t, shape{kind: verbs.IBV_QPT_RC, depth: 8, sges: 1}), Rand: rand.New(rand.NewPCG(13, 0))}
	f.reconnect()
	statuses := map[verbs.WCStatus]bool{}
	for lap := range 2000 {
		require.Nil(t, f.postRecv(&verbs.RecvWR{WRID: f.Uint64()}))
		require.Nil(t, f.postSend(&verbs.SendWR{WRID: f.Uint64(), Opcode: verbs.IBV_WR_SEND, SendFlags: verbs.IBV_SEND_SIGNALED}))
		f.step()
		for i := range uint32(2) {
			entry := f.nativeCQ.entry(f.nativeCQ.consumed + i)
			f.scramble(entry)
			// This covers every syndrome that has a status of its own.
			if lap < 0x28 {
				fail(entry, uint8(lap))
			}
		}
		for _, wc := range f.poll(2) {
			statuses[wc.Status] = true
		}
	}
	assert.Len(t, statuses, 15, "success, the general error and thirteen others")
}

func (f *traffic) scramble(entry *mlx5dv.CQE64) {
	head := (*[32]byte)(unsafe.Pointer(entry))
	for i := range head {
		head[i] = byte(f.Uint32())
	}
	entry.ImmInvalPKey, entry.ByteCnt, entry.Timestamp = ffi.BE32(f.Uint32()), ffi.BE32(f.Uint32()), ffi.BE64(f.Uint64())
	if entry.OpOwn>>4 != mlx5dv.MLX5_CQE_REQ {
		entry.OpOwn = entry.OpOwn&1 | uint8(mlx5dv.MLX5_CQE_RESP_WR_IMM+f.IntN(4))<<4 | uint8(f.IntN(2))<<1
	}
}

func fail(entry *mlx5dv.CQE64, syndrome uint8) {
	opcode := uint8(mlx5dv.MLX5_CQE_RESP_ERR)
	if entry.OpOwn>>4 == mlx5dv.MLX5_CQE_REQ {
		opcode = mlx5dv.MLX5_CQE_REQ_ERR
	}
	entry.OpOwn = entry.OpOwn&1 | opcode<<4
	(*mlx5dv.ErrCQE)(unsafe.Pointer(entry)).Syndrome = syndrome
}
