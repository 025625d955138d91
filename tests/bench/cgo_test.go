//go:build linux && !android && !nordma && (amd64 || arm64) && cgo

package bench

import (
	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/tests/bench/internal/plaincgo"
)

var implsCgo = []impl{{name: "cgo", calls: binding{
	func(qp *verbs.QP, wr *verbs.SendWR) bool { return plaincgo.PostSend(qp, wr) == 0 },
	func(qp *verbs.QP, wr *verbs.RecvWR) bool { return plaincgo.PostRecv(qp, wr) == 0 },
	plaincgo.PollCQ,
}.calls}}
