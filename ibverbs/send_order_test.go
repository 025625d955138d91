package ibverbs

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

func TestNothingEndsBeforeAnOlderRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newMemoryRig(t, quirks.Quirks{OvertakesReads: true})
		qp, _ := r.pair(QPConfig{}, QPConfig{})
		// The IDs are all the same, so only the opcodes show the order.
		write := Send{Op: OpWrite, Buffer: r.alloc(1).Buffer(), Remote: r.alloc(1).Remote()}
		read, quietRead, quietWrite := write, write, write
		read.Op, quietRead.Op = OpRead, OpRead
		quietRead.Flags, quietWrite.Flags = Unsignaled, Unsignaled
		got(qp.PostSend(read, quietWrite, write, write, quietRead, write, read))(r)

		var opcodes []verbs.WCOpcode
		for batch := make([]Completion, 1); len(opcodes) < 5; {
			got(qp.SendCQ().Wait(t.Context(), batch))(r)
			require.NoError(t, batch[0].Err())
			opcodes = append(opcodes, batch[0].opcode)
		}
		const wrote, fetched = verbs.IBV_WC_RDMA_WRITE, verbs.IBV_WC_RDMA_READ
		assert.Equal(t, []verbs.WCOpcode{fetched, wrote, wrote, wrote, fetched}, opcodes)
		r.empty(qp.SendCQ())
		assert.Zero(t, qp.Stats().Send.Outstanding)
	})
}
