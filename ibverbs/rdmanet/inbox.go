package rdmanet

import (
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/rdmanet/internal/rsocket"
)

// inbox keeps receives posted. Each has a word of memory, and its index as its ID.
type inbox struct {
	qp    *ibverbs.QP
	words ibverbs.Buffer
}

func (in inbox) word(index uint64) ibverbs.Buffer {
	start := int(index) * rsocket.MessageSize
	return in.words.Slice(start, start+rsocket.MessageSize)
}

func (in inbox) post(index uint64) error {
	_, err := in.qp.PostRecv(ibverbs.Recv{ID: index, Buffer: in.word(index)})
	return err
}

func (in inbox) fill() error {
	for index := range uint64(in.words.Len() / rsocket.MessageSize) {
		if err := in.post(index); err != nil {
			return err
		}
	}
	return nil
}

// message decodes a receive that succeeded.
func (in inbox) message(c ibverbs.Completion, order rsocket.Order) (rsocket.Message, error) {
	if imm, ok := c.Imm(); ok {
		return rsocket.Message(imm), nil
	}
	return rsocket.ParseMessage(in.word(c.ID()).Slice(0, c.Len()).Bytes(), order)
}
