package cm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
)

const minKeepAlive = time.Millisecond

// timeout returns the QP's time for an acknowledgement. With KeepAlive, all
// resends must fit in half the interval, though the time is rounded up to double.
func (c *Config) timeout() time.Duration {
	const defaultTimeout, tries = 500 * time.Millisecond, 8
	if c.KeepAlive <= 0 {
		return c.Timeout
	}
	return cmp.Or(c.Timeout, min(defaultTimeout, c.KeepAlive/2/2/tries))
}

// A connection is looked at four times in its interval. The peer is probed when
// nothing has shown it alive for two looks, and has two more to answer. So the
// end comes within the interval, even if the first look still saw traffic.
const (
	looksPerInterval = 4
	patience         = looksPerInterval / 2
)

// watch starts the keepalive of an established connection, if it has one.
func (c *Conn) watch(peerServesReads bool) {
	if c.keepAlive == 0 {
		return
	}
	// On iWARP a write completes once TCP has it, so the proof is TCP's
	// acknowledgement, or else the answer to a read. That is not for siw, which
	// answers an empty read with stale bytes if it is busy sending.
	socket, hidden := c.socket()
	p := &prober{conn: c, iWARP: c.lease.iWARP, traffic: socket}
	p.read = p.iWARP && peerServesReads && socket == nil && hidden == nil
	p.heard()
	c.id.host.keepAlives.add(p)
}

// keepAlives has one timer for all of a host's connections with the same interval.
type keepAlives struct {
	mu     sync.Mutex
	rounds map[time.Duration]*round
}

type round struct {
	timer   *time.Timer
	probers map[*prober]struct{}
}

// add has p looked at until its connection ends.
func (k *keepAlives) add(p *prober) {
	k.mu.Lock()
	defer k.mu.Unlock()
	interval := p.conn.keepAlive
	r := k.rounds[interval]
	if r == nil {
		if k.rounds == nil {
			k.rounds = make(map[time.Duration]*round)
		}
		r = &round{probers: make(map[*prober]struct{})}
		r.timer = time.AfterFunc(interval/looksPerInterval, func() { k.run(r, interval) })
		k.rounds[interval] = r
	}
	r.probers[p] = struct{}{}
	context.AfterFunc(p.conn.life, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if delete(r.probers, p); len(r.probers) == 0 {
			r.timer.Stop()
			delete(k.rounds, interval)
		}
	})
}

// run sets the timer last, so that a process that was held up leaves every probe its time.
func (k *keepAlives) run(r *round, interval time.Duration) {
	k.mu.Lock()
	probers := slices.Collect(maps.Keys(r.probers))
	k.mu.Unlock()
	for _, p := range probers {
		if p.conn.life.Err() == nil && p.silent() {
			go p.conn.end(fmt.Errorf("%w within %v", ErrPeerSilent, interval))
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(r.probers) > 0 {
		r.timer.Reset(interval / looksPerInterval)
	}
}

// prober has at most one probe outstanding on a connection.
type prober struct {
	conn        *Conn
	iWARP, read bool
	traffic     func() (driver.Traffic, error) // may be nil, see driver.SocketID

	// quiet counts the looks since the peer is known to have been alive.
	quiet int
	probe hook.Probe
	// age counts the looks since the probe was posted, and stuck those since it
	// was posted or last moved up in its queue.
	age, stuck int
	// full is set while the probe waits for room, and moves up with each send that completes.
	full      bool
	completed uint64

	// At the last look: the requests before the probe, and the counts for heard.
	ahead int
	bytes uint64
	stats ibverbs.QPStats
}

// heard reports whether traffic shows that the peer was alive after the last look.
func (p *prober) heard() bool {
	if p.traffic != nil {
		before := p.bytes
		now, _ := p.traffic() // a socket that has gone ends the connection by itself
		p.bytes = now.Heard
		return before == 0 || p.bytes != before
	}
	// Only a request that was posted since then counts. An older one may have
	// completed long before it was polled.
	before := p.stats
	p.stats = p.conn.QP().Stats()
	return p.stats.Recv.Completed > before.Recv.Posted || !p.iWARP && p.stats.Send.Completed > before.Send.Posted
}

// silent takes one look, and probes the peer if that is due.
func (p *prober) silent() bool {
	p.quiet, p.age, p.stuck = p.quiet+1, p.age+1, p.stuck+1
	if p.probe != nil {
		ahead, outstanding := p.probe()
		if ahead != p.ahead {
			p.ahead, p.stuck = ahead, 0
		}
		if !outstanding {
			if p.probe = nil; p.traffic == nil {
				p.quiet = min(p.quiet, p.age)
			}
		}
	}
	if p.heard() {
		p.quiet, p.stuck, p.full = 1, 0, false
	}
	if p.probe == nil && p.quiet >= patience {
		p.post()
	}
	if p.traffic != nil {
		return p.quiet >= looksPerInterval
	}
	// Without iWARP, a request before the probe may be waiting for a receive of
	// a peer that is well. If it is not, that request's resends will run out.
	return p.stuck >= patience && (p.probe != nil && (p.iWARP || p.ahead == 0) || p.full && p.iWARP)
}

// post posts the probe, unless the user's requests have filled the queue.
func (p *prober) post() {
	if p.probe = hooks.Probe(p.conn.QP(), p.read); p.probe != nil {
		p.ahead, _ = p.probe()
		p.age, p.stuck, p.full = 0, 0, false
	} else if completed := p.conn.QP().Stats().Send.Completed; !p.full || completed != p.completed {
		p.stuck, p.full, p.completed = 0, true, completed
	}
}
