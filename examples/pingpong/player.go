package main

import (
	"context"
	"net/netip"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// The exchange does not carry the path MTU, so both ends must assume the same.
const pathMTU = verbs.IBV_MTU_1024

// player is one end of the game.
type player struct {
	cq    *ibverbs.CQ
	qp    *ibverbs.QP
	local ibverbs.Endpoint
	send  ibverbs.Send
	recv  ibverbs.Recv
}

// newPlayer makes a queue pair and posts its receives.
func newPlayer(device *ibverbs.Device, o options) (*player, error) {
	pd, err := device.AllocPD()
	if err != nil {
		return nil, err
	}
	// The contents do not matter, so every request uses the one buffer.
	mr, err := pd.Alloc(o.size, ibverbs.LocalWrite)
	if err != nil {
		return nil, err
	}
	p := &player{send: ibverbs.Send{Buffer: mr.Buffer()}, recv: ibverbs.Recv{Buffer: mr.Buffer()}}

	mode := ibverbs.BusyPoll
	if o.events {
		mode = ibverbs.EventDriven
	}
	if p.cq, err = device.CreateCQ(ibverbs.CQConfig{Size: o.depth + 1, Mode: mode}); err != nil {
		return nil, err
	}
	config := ibverbs.QPConfig{SendCQ: p.cq, SendDepth: 1, RecvDepth: o.depth}
	if o.gidIndex >= 0 {
		config.GIDIndex = &o.gidIndex
	}
	if p.qp, err = pd.CreateQP(config); err != nil {
		return nil, err
	}
	p.local = p.qp.Endpoint()
	// On InfiniBand, ibv_rc_pingpong without -g cannot answer a peer that gives a GID.
	if o.gidIndex < 0 && p.local.LID != 0 {
		p.local.GID = netip.Addr{}
	}
	for range o.depth {
		if _, err := p.qp.PostRecv(p.recv); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *player) connect(peer ibverbs.Endpoint) error {
	return p.qp.Connect(peer, ibverbs.ConnectConfig{MTU: pathMTU})
}

// play sends and receives count messages. The end that leads sends first.
func (p *player) play(ctx context.Context, count int, lead bool) error {
	var posted, sent, received int
	credit := 0
	if lead {
		credit = 1
	}
	completions := make([]ibverbs.Completion, 2)
	for sent < count || received < count {
		if posted == sent && posted < min(count, received+credit) {
			if _, err := p.qp.PostSend(p.send); err != nil {
				return err
			}
			posted++
		}
		n, err := p.cq.Wait(ctx, completions)
		if err != nil {
			return err
		}
		for _, c := range completions[:n] {
			if err := c.Err(); err != nil {
				return err
			}
			if !c.IsRecv() {
				sent++
				continue
			}
			received++
			if _, err := p.qp.PostRecv(p.recv); err != nil {
				return err
			}
		}
	}
	return nil
}
