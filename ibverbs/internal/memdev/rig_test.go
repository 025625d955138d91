package memdev

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

const (
	rc, uc, ud = verbs.IBV_QPT_RC, verbs.IBV_QPT_UC, verbs.IBV_QPT_UD
	flushed    = verbs.IBV_WC_WR_FLUSH_ERR
	signaled   = verbs.IBV_SEND_SIGNALED
	remoteAll  = verbs.IBV_ACCESS_REMOTE_READ | remoteChanges
	everything = verbs.IBV_ACCESS_LOCAL_WRITE | remoteAll | verbs.IBV_ACCESS_MW_BIND | verbs.IBV_ACCESS_FLUSH_GLOBAL
	depth      = 4
	testQKey   = 0x1234
)

// must takes a call's results whole, which a function that also took t could not.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bubble runs a subtest on a clock of its own.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// end is an open device with one QP and what that needs. Nothing is destroyed unless the test does it.
type end struct {
	driver.Device
	t       testing.TB
	dev     *Device
	pd      *verbs.PD
	channel *verbs.CompChannel
	cq      driver.CQ
	qp      driver.QP
	memory  []byte
	mr      *verbs.MR
	peer    *end
	ah      *verbs.AH
}

func network(t testing.TB) *Network {
	n := NewNetwork(1)
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func open(t testing.TB, d *Device) *end {
	e := &end{Device: must(d.host.Open(d.Name())), t: t, dev: d, memory: make([]byte, 8192)}
	e.pd, e.channel = must(e.AllocPD()), must(e.CreateChannel())
	e.cq = must(e.CreateCQ(driver.CQConfig{Size: 16, Channel: e.channel}))
	e.mr = must(e.RegMR(e.pd, e.memory, everything))
	return e
}

func (e *end) initAttr(kind verbs.QPType) *verbs.QPInitAttrEx {
	return &verbs.QPInitAttrEx{
		QPType: kind, PD: e.pd, SendCQ: e.cq.Raw, RecvCQ: e.cq.Raw,
		Cap: verbs.QPCap{MaxSendWR: depth, MaxRecvWR: depth, MaxSendSGE: 2, MaxRecvSGE: 2, MaxInlineData: 16},
	}
}

// withQP returns the same end with a new QP.
func (e *end) withQP(kind verbs.QPType, edits ...func(*verbs.QPInitAttrEx)) *end {
	attr, other := e.initAttr(kind), *e
	for _, edit := range edits {
		edit(attr)
	}
	other.qp = must(e.CreateQP(attr))
	return &other
}

func ends(t testing.TB, config Config) (a, b *end) {
	n := network(t)
	return open(t, n.MustAdd(t, config)), open(t, n.MustAdd(t, config))
}

func pair(t testing.TB, config Config, kind verbs.QPType, edits ...func(*verbs.QPAttr)) (a, b *end) {
	a, b = ends(t, config)
	return join(a.withQP(kind), b.withQP(kind), edits...)
}

func join(a, b *end, edits ...func(*verbs.QPAttr)) (_, _ *end) {
	a.connect(b, verbs.IBV_QPS_RTS, edits...)
	b.connect(a, verbs.IBV_QPS_RTS, edits...)
	return a, b
}

func routeTo(d *Device) verbs.AHAttr {
	return verbs.AHAttr{IsGlobal: 1, PortNum: 1, GRH: verbs.GlobalRoute{DGID: gidOf(d.Addr()), SGIDIndex: 1}}
}

func (e *end) connect(peer *end, last verbs.QPState, edits ...func(*verbs.QPAttr)) {
	attr := verbs.QPAttr{
		PortNum: 1, QPAccessFlags: remoteAll, QKey: testQKey, AHAttr: routeTo(peer.dev), PathMTU: verbs.IBV_MTU_1024, DestQPNum: peer.qpn(),
		MaxRdAtomic: 1, MaxDestRdAtomic: 1, Timeout: 14, RetryCnt: 3, RNRRetry: forever, MinRNRTimer: 14,
	}
	for _, edit := range edits {
		edit(&attr)
	}
	e.peer, e.ah = peer, must(e.CreateAH(e.pd, &attr.AHAttr))
	for attr.QPState = e.qp.Raw.State + 1; attr.QPState <= last; attr.QPState++ {
		required, _, _ := transition(attr.QPState-1, attr.QPState)
		require.NoError(e.t, e.ModifyQP(e.qp, &attr, verbs.IBV_QP_STATE|required&^foreignAttrs(e.qp.Raw.QPType)))
	}
}

func (e *end) qpn() uint32          { return e.qp.Raw.QPNum }
func (e *end) state() verbs.QPState { return e.dev.net.State(e.qpn()) }

func (e *end) moveTo(state verbs.QPState) {
	require.NoError(e.t, e.ModifyQP(e.qp, &verbs.QPAttr{QPState: state}, verbs.IBV_QP_STATE))
}

func (e *end) sge(from, to int) verbs.SGE { return verbs.NewSGE(e.memory[from:to], e.mr.LKey) }

// wr returns a signalled request for the peer, and for the start of its memory.
func (e *end) wr(id uint64, opcode verbs.WROpcode, sges ...verbs.SGE) *verbs.SendWR {
	wr := &verbs.SendWR{WRID: id, Opcode: opcode, SendFlags: signaled}
	wr.SetSGList(sges)
	addr, key := e.peer.sge(0, 1).Addr, e.peer.mr.RKey
	if opcode == verbs.IBV_WR_ATOMIC_CMP_AND_SWP || opcode == verbs.IBV_WR_ATOMIC_FETCH_AND_ADD {
		wr.WR.SetAtomic(verbs.SendWRAtomic{RemoteAddr: addr, RKey: key, CompareAdd: 5, Swap: 9})
	} else {
		wr.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: addr, RKey: key})
	}
	switch to := (verbs.SendWRUD{AH: e.ah, RemoteQPN: e.peer.qpn(), RemoteQKey: testQKey}); e.qp.Raw.QPType {
	case ud:
		wr.WR.SetUD(to)
	case driver.SRD:
		*driver.SRDTarget(wr) = to
	}
	return wr
}

func unsignaled(wr *verbs.SendWR) *verbs.SendWR {
	wr.SendFlags &^= signaled
	return wr
}

func aimed(wr *verbs.SendWR, addr uint64, key uint32) *verbs.SendWR {
	wr.WR.SetRDMA(verbs.SendWRRDMA{RemoteAddr: addr, RKey: key})
	return wr
}

func (e *end) try(wr *verbs.SendWR) error {
	_, err := e.qp.Sends.PostSend(wr)
	return err
}

func (e *end) post(wr *verbs.SendWR) {
	e.t.Helper()
	require.NoError(e.t, e.try(wr))
}

func (e *end) send(id uint64) {
	e.t.Helper()
	e.post(e.wr(id, verbs.IBV_WR_SEND, e.sge(0, 8)))
}

func postRecv(to driver.Recvs, id uint64, sges ...verbs.SGE) error {
	wr := verbs.RecvWR{WRID: id}
	wr.SetSGList(sges)
	_, err := to.PostRecv(&wr)
	return err
}

func (e *end) recv(ids ...uint64) {
	e.t.Helper()
	for _, id := range ids {
		require.NoError(e.t, postRecv(e.qp.Recvs, id, e.sge(0, 64)))
	}
}

func (e *end) poll() []verbs.WC {
	wcs := make([]verbs.WC, 64)
	return wcs[:must(e.cq.Completions.Poll(wcs))]
}

type outcome struct {
	id     uint64
	status verbs.WCStatus
}

// expect polls the CQ empty.
func (e *end) expect(want ...outcome) []verbs.WC {
	e.t.Helper()
	wcs := e.poll()
	var got []outcome
	for _, wc := range wcs {
		got = append(got, outcome{wc.WRID, wc.Status})
	}
	require.Equal(e.t, want, got)
	return wcs
}

// notified reports whether the channel has an event.
func (e *end) notified() bool {
	cq, err := e.GetCQEvent(e.channel, false)
	if err == nil {
		e.AckCQEvents(cq, 1)
	}
	return err == nil
}

// log gathers what a goroutine of the driver reports. It needs a bubble.
type log[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (l *log[T]) add(entry T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

func (l *log[T]) take() []T {
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := slices.Clone(l.entries)
	l.entries = nil
	return entries
}

// events returns the asynchronous events since the last call. It needs a bubble.
func (e *end) events() []verbs.EventType {
	var seen log[verbs.EventType]
	stop := must(e.WatchEvents(func(event driver.Event) func() { return func() { seen.add(event.Type) } }, func(err error) { e.t.Error(err) }))
	defer stop()
	return seen.take()
}

// shared returns a QP of b's on a new SRQ, connected to a new one of a's.
func shared(a, b *end) (_, _ *end, s driver.SRQ) {
	s = must(b.CreateSRQ(b.pd, &verbs.SRQInitAttr{Attr: verbs.SRQAttr{MaxWR: depth, MaxSGE: 1}}))
	a, b = onSRQ(a, b, s)
	return a, b, s
}

func onSRQ(a, b *end, s driver.SRQ) (_, _ *end) {
	a, b = join(a.withQP(rc), b.withQP(rc, func(attr *verbs.QPInitAttrEx) { attr.SRQ = s.Raw }))
	b.qp.Recvs = s.Recvs
	return a, b
}
