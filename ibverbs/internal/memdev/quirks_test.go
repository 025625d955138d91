package memdev

import (
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// notActedOut has the columns that are about C or about polling that this device lacks.
var notActedOut = map[string]bool{
	"FaultyExtendedPoll": true,
	"PostLocksCQ":        true, "ReadsUnsignaledLate": true, "CopiesSmallReceives": true, "PollsDestroyedQP": true,
	"UnsafeReset": true, "ScattersToCQE": true,
}

// shows has, for each quirk, an experiment that reports whether a connected pair has it.
var shows = map[string]func(a, b *end) bool{
	"HasSRD": func(a, _ *end) bool {
		_, err := a.CreateQP(a.initAttr(driver.SRD))
		return err == nil
	},
	"HasDC": func(a, _ *end) bool {
		_, err := a.CreateQP(a.initAttr(driver.DCI))
		return err == nil
	},
	"ExactDepth": func(a, b *end) bool {
		accepted := 0
		for accepted < 2*depth && postRecv(b.qp.Recvs, 1) == nil && a.try(unsignaled(a.wr(2, verbs.IBV_WR_SEND))) == nil {
			accepted++
		}
		require.Len(a.t, b.poll(), accepted)
		for i := range depth + 2 {
			require.Equal(a.t, i < min(accepted, depth+1), postRecv(b.qp.Recvs, 1) == nil)
		}
		return accepted == depth
	},
	"RefusesPostsAfterFailure": func(a, _ *end) bool {
		a.moveTo(verbs.IBV_QPS_ERR)
		refused := a.try(a.wr(1, verbs.IBV_WR_SEND)) != nil
		require.Equal(a.t, refused, postRecv(a.qp.Recvs, 2) != nil)
		return refused
	},
	"OvertakesReads": func(a, _ *end) bool {
		a.post(a.wr(1, verbs.IBV_WR_RDMA_READ))
		a.post(a.wr(2, verbs.IBV_WR_RDMA_WRITE))
		return a.poll()[0].WRID == 2
	},
	"FlushNeedsModifyQP": func(a, _ *end) bool {
		a.moveTo(verbs.IBV_QPS_ERR)
		a.send(1)
		a.recv(2)
		early := len(a.poll())
		a.moveTo(verbs.IBV_QPS_ERR)
		require.Len(a.t, a.poll(), 2-early)
		return early == 0
	},
	"DropsUnsignaledFlushes": func(a, _ *end) bool {
		a.post(unsignaled(a.wr(1, verbs.IBV_WR_SEND)))
		a.send(2)
		a.moveTo(verbs.IBV_QPS_ERR)
		return a.poll()[0].WRID == 2
	},
	"DropsCompletionsOnReset": func(a, b *end) bool {
		a, b, s := shared(a, b)
		a2, _ := onSRQ(a, b, s)
		b.recv(1, 2, 3, 4)
		a.send(1)
		a2.send(2)
		a.send(3)
		require.NoError(a.t, b.DestroyQP(b.qp))
		wcs := b.poll()
		b.recv(5, 6, 7) // the SRQ has its slots back
		require.Error(a.t, postRecv(s.Recvs, 8))
		return len(wcs) == 1 && wcs[0].WRID == 2
	},
	"NoQPErrorEvent": func(a, _ *end) bool {
		require.NoError(a.t, a.dev.FailQP(a.qpn()))
		return len(a.events()) == 0
	},
	"FailuresAreUnsolicited": func(a, _ *end) bool {
		require.NoError(a.t, a.cq.Completions.Arm(true))
		a.recv(1)
		a.moveTo(verbs.IBV_QPS_ERR)
		return !a.notified()
	},
	"LeaksSRQReceive": func(a, b *end) bool {
		a, b, s := shared(a, b)
		a2, _ := onSRQ(a, b, s)
		b.recv(1, 2)
		require.NoError(a.t, b.dev.FailQP(b.qpn()))
		a2.send(1)
		return b.poll()[0].WRID == 2
	},
	"StallsWithoutLink": func(a, _ *end) bool {
		a.dev.SetLink(false)
		a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE))
		time.Sleep(time.Hour)
		a.dev.SetLink(true)
		return len(a.poll()) == 0
	},
	"MisreportsQPState": func(a, _ *end) bool { return must(a.QueryState(a.qp)) == verbs.IBV_QPS_RESET },
	"FixedCQSize":       func(a, _ *end) bool { return a.ResizeCQ(a.cq, 99) != nil },
	"HalfCQ": func(a, _ *end) bool {
		for range a.cq.Raw.CQE {
			a = a.withQP(rc)
			a.connect(a, verbs.IBV_QPS_INIT)
			a.recv(1)
			a.moveTo(verbs.IBV_QPS_ERR)
		}
		return 2*len(a.poll()) == int(a.cq.Raw.CQE)
	},
	"OutlivesReset": func(a, _ *end) bool {
		a, b := pair(a.t, Config{Quirks: a.Quirks(), Latency: time.Second}, rc)
		b.memory[0] = 1
		a.post(a.wr(1, verbs.IBV_WR_RDMA_READ, a.sge(0, 8)))
		a.moveTo(verbs.IBV_QPS_RESET)
		time.Sleep(2 * time.Second)
		a.expect()
		return a.memory[0] == 1
	},
	"WritesAfterError": func(a, _ *end) bool {
		lands := func(state verbs.QPState) bool {
			a, b := pair(a.t, Config{Quirks: a.Quirks(), Latency: time.Second}, rc)
			a.memory[0] = 1
			a.post(a.wr(1, verbs.IBV_WR_RDMA_WRITE, a.sge(0, 8)))
			b.moveTo(verbs.IBV_QPS_ERR)
			b.moveTo(state)
			pass(time.Minute)
			a.expect(outcome{1, verbs.IBV_WC_RETRY_EXC_ERR})
			return b.memory[0] == 1
		}
		require.False(a.t, lands(verbs.IBV_QPS_RESET))
		return lands(verbs.IBV_QPS_ERR)
	},
	"ResetIsFinal": func(a, _ *end) bool {
		a.moveTo(verbs.IBV_QPS_RESET)
		return a.ModifyQP(a.qp, &verbs.QPAttr{QPState: verbs.IBV_QPS_INIT, PortNum: 1}, verbs.IBV_QP_STATE|placeAttrs|verbs.IBV_QP_ACCESS_FLAGS) != nil
	},
	"SignalsEverySend": func(a, _ *end) bool { return a.try(unsignaled(a.wr(1, verbs.IBV_WR_SEND))) != nil },
	"NeedsRecvSGE": func(a, _ *end) bool {
		refused := postRecv(a.qp.Recvs, 1) != nil
		require.Equal(a.t, refused, a.try(a.wr(2, verbs.IBV_WR_RDMA_READ)) != nil)
		return refused
	},
	"ReadNeedsRemoteWrite": func(a, _ *end) bool {
		a = connectedByManager(a.t, Config{Quirks: a.Quirks(), IWARP: true}).client.end
		a.post(a.wr(1, verbs.IBV_WR_RDMA_READ, verbs.NewSGE(a.memory, must(a.RegMR(a.pd, a.memory, verbs.IBV_ACCESS_LOCAL_WRITE)).LKey)))
		return a.poll()[0].Status != success
	},
	"QueuesWithoutBadWR": func(a, b *end) bool {
		a = a.withQP(rc)
		a.connect(b, verbs.IBV_QPS_INIT)
		bad, err := a.qp.Sends.PostSend(a.wr(1, verbs.IBV_WR_SEND))
		require.Error(a.t, err)
		a.moveTo(verbs.IBV_QPS_ERR)
		require.Equal(a.t, bad == nil, len(a.poll()) == 1)
		return bad == nil
	},
	"MislabelsInvalidation": func(a, b *end) bool {
		mw := must(b.AllocMW(b.pd, verbs.IBV_MW_TYPE_2))
		bind, send := unsignaled(b.wr(1, verbs.IBV_WR_BIND_MW)), a.wr(2, verbs.IBV_WR_SEND_WITH_INV)
		bind.SetBindMW(verbs.SendWRBindMW{MW: mw, RKey: mw.RKey, BindInfo: verbs.MWBindInfo{MR: b.mr, Addr: b.sge(0, 1).Addr, Length: 1}})
		send.SetInvalidateRKey(mw.RKey)
		b.post(bind)
		b.recv(3)
		a.post(send)
		return b.expect(outcome{id: 3})[0].WCFlags == verbs.IBV_WC_IP_CSUM_OK
	},
}

// A new column of the table fails here until the device acts it out.
func TestEveryQuirkIsActedOut(t *testing.T) {
	for field := range reflect.TypeFor[quirks.Quirks]().Fields() {
		if notActedOut[field.Name] || field.Type.Kind() != reflect.Bool {
			continue
		}
		bubble(t, field.Name, func(t *testing.T) {
			require.Contains(t, shows, field.Name)
			for _, has := range []bool{false, true} {
				config := Config{Quirks: quirks.Quirks{Provider: "test", ExactDepth: true}}
				reflect.ValueOf(&config.Quirks).Elem().FieldByIndex(field.Index).SetBool(has)
				assert.Equal(t, has, shows[field.Name](pair(t, config, rc)))
			}
		})
	}
}

func TestLackedFeaturesDoNotWork(t *testing.T) {
	creates := func(kind verbs.QPType, flags verbs.QPCreateSendOpsFlags) func(*end) bool {
		return func(a *end) bool {
			attr := a.initAttr(kind)
			attr.SendOpsFlags = flags
			_, err := a.CreateQP(attr)
			return err == nil
		}
	}
	posts := func(opcode verbs.WROpcode) func(*end) bool {
		return func(a *end) bool { return a.try(a.wr(1, opcode)) == nil }
	}
	for feature, works := range map[quirks.Features]func(*end) bool{
		quirks.RC: creates(rc, 0), quirks.UC: creates(uc, 0), quirks.UD: creates(ud, 0), quirks.Flush: creates(rc, verbs.IBV_QP_EX_WITH_FLUSH),
		quirks.Read: posts(verbs.IBV_WR_RDMA_READ), quirks.Write: posts(verbs.IBV_WR_RDMA_WRITE), quirks.SendImm: posts(verbs.IBV_WR_SEND_WITH_IMM),
		quirks.WriteImm: posts(verbs.IBV_WR_RDMA_WRITE_WITH_IMM), quirks.SendInvalidate: posts(verbs.IBV_WR_SEND_WITH_INV),
		quirks.SolicitedOnly: func(a *end) bool { return a.cq.Completions.Arm(true) == nil },
		quirks.Inline: func(a *end) bool {
			wr := a.wr(1, verbs.IBV_WR_RDMA_WRITE, verbs.NewSGE(a.memory[:8], 0))
			wr.SendFlags |= verbs.IBV_SEND_INLINE
			a.post(wr)
			return a.poll()[0].Status == success
		},
	} {
		for _, lacks := range []quirks.Features{0, feature} {
			kind := rc
			if lacks == quirks.RC {
				kind = ud
			}
			a, _ := pair(t, Config{Quirks: quirks.Quirks{Lacks: lacks}}, kind)
			assert.Equal(t, lacks == 0, works(a), "feature %#x", feature)
		}
	}
}

func TestLike(t *testing.T) {
	for _, name := range quirks.Providers() {
		assert.Equal(t, name, must(Like(name)).Quirks.Provider)
	}
	assert.True(t, must(Like("siw")).IWARP)
	assert.False(t, must(Like("rxe")).IWARP)
	_, err := Like("mlx6")
	require.ErrorContains(t, err, "mlx5")
}
