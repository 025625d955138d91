//go:build linux

package seeded

import (
	"strings"
	"testing"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/internal/conformance"
	"github.com/genverbs/verbs/internal/testenv"
	"github.com/genverbs/verbs/tests/internal/seeded"
)

// The model follows Linux 6.12.
var onLinux61 = []seeded.Difference{
	{Case: seeded.ShortRecv, Type: verbs.IBV_QPT_UD, Reason: "Linux 6.1 fails the QP where 6.12 drops the datagram"},
	{Case: seeded.BadInvalidate, Reason: "Linux 6.1 gives IBV_WC_LOC_QP_OP_ERR where 6.12 gives a flush"},
}

func TestInMemoryDeviceAgreesWithSoftRoCE(t *testing.T) {
	name := testenv.Device(t)
	allowed := []seeded.Difference{{
		Case: seeded.LongWriteImm, Type: verbs.IBV_QPT_UC, Reason: "Soft-RoCE loses later messages too, once its last packet has found no receive",
	}}
	if strings.HasPrefix(conformance.Kernel(), "6.1.") {
		allowed = append(allowed, onLinux61...)
	}
	seeded.Compare(t, name, allowed...)
}
