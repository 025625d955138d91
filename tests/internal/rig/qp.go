package rig

import (
	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs"
)

// QP creates a queue pair, and a CQ of its own for each that config lacks.
func (r *Rig) QP(config ibverbs.QPConfig) *ibverbs.QP {
	r.T.Helper()
	if config.SendCQ == nil {
		config.SendCQ = r.CQ(ibverbs.CQConfig{})
	}
	if config.RecvCQ == nil {
		config.RecvCQ = r.CQ(ibverbs.CQConfig{})
	}
	qp, err := r.PD.CreateQP(config)
	require.NoError(r.T, err)
	return qp
}

// Connect joins two queue pairs.
func (r *Rig) Connect(a, b *ibverbs.QP, config ibverbs.ConnectConfig) {
	r.T.Helper()
	require.NoError(r.T, a.Connect(b.Endpoint(), config))
	require.NoError(r.T, b.Connect(a.Endpoint(), config))
}

// Pair returns two connected queue pairs.
func (r *Rig) Pair(a, b ibverbs.QPConfig) (*ibverbs.QP, *ibverbs.QP) {
	r.T.Helper()
	qa, qb := r.QP(a), r.QP(b)
	r.Connect(qa, qb, ibverbs.ConnectConfig{})
	return qa, qb
}

// RC returns two connected queue pairs with the default settings.
func (r *Rig) RC() (*ibverbs.QP, *ibverbs.QP) {
	r.T.Helper()
	return r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{})
}

// Send posts a chain, all of which must be accepted.
func (r *Rig) Send(qp *ibverbs.QP, sends ...ibverbs.Send) {
	r.T.Helper()
	n, err := qp.PostSend(sends...)
	require.NoError(r.T, err)
	require.Equal(r.T, len(sends), n)
}

// Recv posts a chain on a QP or an SRQ, all of which must be accepted.
func (r *Rig) Recv(queue interface {
	PostRecv(...ibverbs.Recv) (int, error)
}, recvs ...ibverbs.Recv) {
	r.T.Helper()
	n, err := queue.PostRecv(recvs...)
	require.NoError(r.T, err)
	require.Equal(r.T, len(recvs), n)
}

// Do posts one send and returns its completion, which must be a success.
func (r *Rig) Do(qp *ibverbs.QP, send ibverbs.Send) ibverbs.Completion {
	r.T.Helper()
	c := r.Try(qp, send)
	require.NoError(r.T, c.Err())
	return c
}

// Try posts one send and returns its completion.
func (r *Rig) Try(qp *ibverbs.QP, send ibverbs.Send) ibverbs.Completion {
	r.T.Helper()
	r.Send(qp, send)
	c := r.Collect(qp.SendCQ(), 1)[0]
	require.Equal(r.T, send.ID, c.ID())
	return c
}

// Sends returns one empty send for each ID.
func Sends(ids ...uint64) []ibverbs.Send {
	sends := make([]ibverbs.Send, len(ids))
	for i, id := range ids {
		sends[i].ID = id
	}
	return sends
}

// Recvs returns one receive of an empty message for each ID.
func Recvs(ids ...uint64) []ibverbs.Recv {
	recvs := make([]ibverbs.Recv, len(ids))
	for i, id := range ids {
		recvs[i].ID = id
	}
	return recvs
}

// Feed is a connection that exists to put completions in one CQ.
type Feed struct {
	rig              *Rig
	Sender, Receiver *ibverbs.QP
}

// Feed returns a connection whose receives complete in cq.
func (r *Rig) Feed(cq *ibverbs.CQ) Feed {
	r.T.Helper()
	return r.FeedOver(r.Pair(ibverbs.QPConfig{}, ibverbs.QPConfig{RecvCQ: cq}))
}

// FeedOver makes a feed of two connected queue pairs.
func (r *Rig) FeedOver(sender, receiver *ibverbs.QP) Feed { return Feed{r, sender, receiver} }

// Deliver sends one chain, and returns when the CQ has a completion for each ID.
func (f Feed) Deliver(ids ...uint64) {
	f.rig.T.Helper()
	f.rig.Recv(f.Receiver, Recvs(ids...)...)
	f.rig.Send(f.Sender, Sends(ids...)...)
	f.rig.Succeed(f.Sender.SendCQ(), len(ids))
}
