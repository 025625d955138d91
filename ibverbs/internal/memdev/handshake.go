package memdev

import (
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// offer is one end's half of a handshake.
type offer struct {
	qpn, psn            uint32
	mtu                 verbs.MTU
	serves, issues      uint8 // outstanding reads
	retries, rnrRetries uint8
}

// The room for private data. RoCE always delivers that much, and iWARP what was sent.
const (
	requestRoom  = 56
	responseRoom = 196
	rejectRoom   = 148
	iwarpRoom    = 255
)

// How long a message of the handshake waits for its answer.
const (
	roceHandshake  = time.Minute
	iwarpHandshake = 10 * time.Second
)

// rejectTimeout is the reason that a dialler's kernel gives when it stops waiting.
const rejectTimeout = 4

func (i *id) iwarp() bool { return i.dev.config.IWARP }

func (i *id) privateData(verb Verb, data []byte, room int) ([]byte, error) {
	size := room
	if i.iwarp() {
		room, size = iwarpRoom, len(data)
	}
	if len(data) > room {
		return nil, refuse(verb, syscall.EINVAL, "%d bytes of private data, and %d fit", len(data), room)
	}
	if size == 0 {
		return nil, nil
	}
	return append(make([]byte, 0, size), data...)[:size], nil
}

// send has a message arrive, now or when there is a way again.
func (i *id) send(arrive func()) {
	i.outbox = append(i.outbox, arrive)
	if i.deliver(); len(i.outbox) > 0 {
		i.host.net.unsent[i.number] = i
	}
}

func (i *id) deliver() {
	for len(i.outbox) > 0 && i.dev.online() && i.far.online() {
		arrive := i.outbox[0]
		i.outbox = i.outbox[1:]
		arrive()
	}
	if len(i.outbox) == 0 {
		delete(i.host.net.unsent, i.number)
	}
}

// enter moves to a phase. One that waits for the peer gets a deadline.
func (i *id) enter(next phase) {
	if i.phase = next; i.timer != nil {
		i.timer.Stop()
		i.timer = nil
	}
	if next != dialling && next != accepted {
		return
	}
	patience := roceHandshake
	if i.iwarp() {
		patience = iwarpHandshake
	}
	i.timer = time.AfterFunc(patience, func() {
		i.host.net.lock()
		defer i.host.net.unlock()
		if i.phase == next {
			i.hangUp()
			i.tell(driver.ConnEvent{Kind: driver.Unreachable, Errno: syscall.ETIMEDOUT})
		}
	})
}

// prepare fills in this end's offer, and returns its private data.
func (i *id) prepare(verb Verb, params driver.ConnParams, room int) ([]byte, error) {
	data, err := i.privateData(verb, params.Data, room)
	if err != nil {
		return nil, err
	}
	if i.iwarp() {
		q := i.host.net.qps[params.QPN]
		if q == nil || q.dev != i.dev || q.state > verbs.IBV_QPS_RTR {
			return nil, refuse(verb, syscall.EINVAL, "the device has no idle QP %#x", params.QPN)
		}
		i.qp = q
	}
	most := &i.dev.attr.OrigAttr
	i.own.qpn, i.own.retries, i.own.rnrRetries = params.QPN, min(params.Retries, 7), min(params.RNRRetries, 7)
	i.own.serves, i.own.issues = uint8(min(most.MaxQPRdAtom, math.MaxUint8)), uint8(min(most.MaxQPInitRdAtom, math.MaxUint8))
	return data, nil
}

func (i *id) Connect(params driver.ConnParams) error {
	return i.step(Connect, func() error {
		data, err := i.prepare(Connect, params, requestRoom)
		if err != nil {
			return err
		}
		i.own.mtu = i.dev.port.ActiveMTU
		i.enter(dialling)
		i.send(func() { i.requestArrives(data) })
		return nil
	}, routed)
}

func (i *id) requestArrives(data []byte) {
	if i.phase != dialling {
		return
	}
	h := i.far.host
	holders := h.ports[i.remote.Port()]
	found := slices.IndexFunc(holders, func(l *id) bool {
		return l.phase == listening && l.datagrams == i.datagrams && covers(l.local.Addr(), i.remote.Addr())
	})
	if found < 0 || i.far.removed {
		i.enter(ended)
		i.tell(driver.ConnEvent{Kind: driver.Refused})
		return
	}
	r := h.newID()
	r.phase, r.local, r.remote, r.dev, r.far, r.path = requested, i.remote, i.local, i.far, i.dev, path{from: i.path.to, to: i.path.from}
	r.class, r.own.mtu, r.peers, r.datagrams = i.class, i.own.mtu, i.own, i.datagrams
	r.peer, i.peer = i, r
	holders[found].tell(driver.ConnEvent{Kind: driver.ConnectRequest, Request: r, Data: data, Reads: i.own.serves})
}

func (i *id) Accept(params driver.ConnParams) error {
	return i.step(Accept, func() error {
		if i.datagrams {
			i.answerLookup(params.QPN)
			return nil
		}
		data, err := i.prepare(Accept, params, responseRoom)
		if err != nil {
			return err
		}
		i.own.serves, i.own.issues = min(i.own.serves, i.peers.issues), min(i.own.issues, i.peers.serves)
		if i.iwarp() {
			i.establish(driver.ConnEvent{})
		} else {
			i.enter(accepted)
		}
		i.send(func() { i.peer.responseArrives(i.own, data) })
		return nil
	}, requested)
}

func (i *id) responseArrives(peers offer, data []byte) {
	if i.phase != dialling {
		return
	}
	i.peers = peers
	e := driver.ConnEvent{Kind: driver.ConnectResponse, Data: data, Reads: peers.serves}
	if i.iwarp() {
		i.establish(e)
		return
	}
	i.enter(answered)
	i.tell(e)
}

// establish completes the handshake at one end. On iWARP the QP and the connection end together from here on.
func (i *id) establish(e driver.ConnEvent) {
	i.enter(connected)
	e.Kind = driver.Established
	i.tell(e)
	q := i.qp
	if q == nil {
		return
	}
	if q.destroyed || q.state > verbs.IBV_QPS_RTR {
		i.hangUp()
		return
	}
	q.state, q.path, q.peer, q.failed = verbs.IBV_QPS_RTS, i.path, nil, i.hangUp
	q.attr.DestQPNum, q.attr.MaxDestRdAtomic = i.peers.qpn, i.own.serves
	q.attr.QPAccessFlags |= verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_WRITE
	q.schedule()
	q.wakeCallers()
}

func (i *id) Establish() error {
	return i.step(Establish, func() error {
		i.enter(connected)
		i.send(func() {
			if i.peer.phase == accepted {
				i.peer.establish(driver.ConnEvent{})
			}
		})
		return nil
	}, answered)
}

func (i *id) Reject(data []byte) error {
	return i.step(Reject, func() error { return i.reject(driver.RejectedByPeer, data) }, requested, answered)
}

func (i *id) reject(code int, data []byte) error {
	data, err := i.privateData(Reject, data, rejectRoom)
	if err != nil {
		return err
	}
	i.enter(ended)
	if i.peer != nil {
		i.send(func() { i.peer.rejectionArrives(driver.ConnEvent{Kind: driver.Rejected, Code: code, Data: data}) })
	}
	return nil
}

func (i *id) rejectionArrives(e driver.ConnEvent) {
	switch {
	case i.phase == requested: // the kernel reports nothing of a request that is not accepted yet
		i.enter(ended)
	case i.phase == connected && i.iwarp():
		i.disconnected()
	case i.phase < ended:
		if i.enter(ended); i.datagrams {
			e = driver.ConnEvent{Kind: driver.Refused}
		}
		i.tell(e)
	}
}

func (i *id) Disconnect() error {
	return i.step(Disconnect, func() error {
		i.hangUp()
		return nil
	}, connected, ended)
}

// hangUp ends the connection or the handshake, and tells the peer.
func (i *id) hangUp() {
	switch i.phase {
	case connected:
		i.disconnected()
		i.send(i.peer.disconnected)
	case dialling:
		_ = i.reject(rejectTimeout, nil) // only private data can be refused
	case answered, requested, accepted:
		_ = i.reject(driver.RejectedByPeer, nil)
	}
}

func (i *id) disconnected() {
	if i.phase >= ended {
		return
	}
	i.enter(ended)
	if q := i.qp; q != nil && q.failed != nil {
		q.failed = nil
		q.fail()
	}
	i.tell(driver.ConnEvent{Kind: driver.Disconnected})
}

func (i *id) QPAttr(attr *verbs.QPAttr) (mask verbs.QPAttrMask, err error) {
	if i.datagrams {
		return i.datagramAttr(attr)
	}
	phases := []phase{answered, requested, accepted, connected}
	if attr.QPState == verbs.IBV_QPS_INIT {
		phases = append(phases, addressed, routed, dialling)
	}
	err = i.step(InitQPAttr, func() error {
		if attr.QPState < verbs.IBV_QPS_INIT || attr.QPState > verbs.IBV_QPS_RTS {
			return refuse(InitQPAttr, syscall.EINVAL, "it has no attributes for %v", attr.QPState)
		}
		*attr, mask = i.attributes(attr.QPState)
		return nil
	}, phases...)
	return mask, err
}

func (i *id) attributes(to verbs.QPState) (verbs.QPAttr, verbs.QPAttrMask) {
	attr := verbs.QPAttr{QPState: to, PortNum: onlyPort, QPAccessFlags: verbs.IBV_ACCESS_REMOTE_WRITE}
	if i.iwarp() {
		if attr.QPAccessFlags |= verbs.IBV_ACCESS_REMOTE_READ; to == verbs.IBV_QPS_RTS {
			return attr, 0
		}
		return attr, verbs.IBV_QP_STATE | verbs.IBV_QP_ACCESS_FLAGS | verbs.IBV_QP_PORT
	}
	if i.peers.issues > 0 {
		attr.QPAccessFlags |= verbs.IBV_ACCESS_REMOTE_READ | verbs.IBV_ACCESS_REMOTE_ATOMIC
	}
	attr.PathMTU, attr.DestQPNum, attr.RQPSN, attr.SQPSN = i.own.mtu, i.peers.qpn, i.peers.psn, i.own.psn
	attr.MaxDestRdAtomic, attr.MaxRdAtomic = i.peers.issues, i.peers.serves
	attr.Timeout, attr.RetryCnt, attr.RNRRetry = 17, i.peers.retries, i.peers.rnrRetries
	attr.AHAttr, attr.PKeyIndex = i.dev.routeTo(i.far, i.path, i.class), uint16(i.dev.partitionWith(i.far))
	required, _, _ := transition(to-1, to)
	return attr, verbs.IBV_QP_STATE | required&^foreignAttrs(verbs.IBV_QPT_RC)
}
