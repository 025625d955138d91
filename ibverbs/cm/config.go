package cm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// Config describes one end of a connection. The zero value gives it a
// protection domain, a completion queue and a queue pair of its own.
type Config struct {
	// PD, if set, is used in place of a new domain, so that connections can
	// share memory, CQs and an SRQ. Its device must be the one that the
	// connection's address leads to. It stays the caller's to close.
	PD *ibverbs.PD
	// QP sizes the queue pair, which is always RC. Its CQs and SRQ, if set,
	// need PD and stay the caller's. The address decides the port, the GID and
	// the partition.
	QP ibverbs.QPConfig
	// CQ describes the queue that is made if QP.SendCQ is nil. The default size
	// holds a completion for everything that can be posted.
	CQ ibverbs.CQConfig
	// RecvRing, if set, has a ring of receives posted before the handshake, for
	// [Conn.RecvRing]. The peer may then send at once. On iWARP a message that
	// finds no receive ends the connection.
	RecvRing RingConfig
	// KeepAlive, if set, ends the connection with [ErrPeerSilent] within this
	// time of when the peer stops answering. The peer needs no support for it.
	// Half the time must be enough for a round trip, and the default Timeout is
	// shortened to fit. A CQ of the caller's needs room for one more completion,
	// and must not be polled through its raw handle. Soft-iWARP needs the kernel's
	// module tcp_diag for it, or finds a silent peer only when TCP gives up.
	KeepAlive time.Duration

	// These mean what they do in [ibverbs.ConnectConfig], with the same
	// defaults. They govern this end's sends, whatever the peer proposes. On
	// iWARP they have no effect, as TCP does the resending.
	Timeout    time.Duration
	Retries    int
	RNRRetries int
	RNRDelay   time.Duration
}

// RingConfig gives the arguments of [ibverbs.QP.CreateRecvRing].
type RingConfig struct {
	// Count is the number of buffers. The default QP.RecvDepth grows to hold them.
	Count int
	// Size is the length of each buffer, and so of the longest message.
	Size int
}

// check refuses what is wrong on any device, and returns the QP's timers.
func (c *Config) check() (verbs.QPAttr, error) {
	var problem string
	switch {
	case c.QP.Type != 0 && c.QP.Type != verbs.IBV_QPT_RC:
		problem = fmt.Sprintf("QP.Type is %v, and a connection is RC", c.QP.Type)
	case c.QP.Port != 0 || c.QP.GIDIndex != nil || c.QP.Source != (ibverbs.Source{}) || c.QP.PKeyIndex != 0:
		problem = "QP sets a port, GID or partition, which the address decides"
	case c.PD == nil && (c.QP.SendCQ != nil || c.QP.RecvCQ != nil || c.QP.SRQ != nil || c.CQ.Channel != nil):
		problem = "a shared CQ, channel or SRQ needs a PD of the same device"
	case c.RecvRing != RingConfig{} && (c.RecvRing.Count <= 0 || c.RecvRing.Size <= 0):
		problem = fmt.Sprintf("RecvRing needs a Count and a Size above 0, and has %d and %d", c.RecvRing.Count, c.RecvRing.Size)
	case c.RecvRing.Count > 0 && c.QP.SRQ != nil:
		problem = "RecvRing is set, and the QP takes its receives from an SRQ, so create the ring there"
	case c.QP.RecvDepth > 0 && c.RecvRing.Count > c.QP.RecvDepth:
		problem = fmt.Sprintf("RecvRing.Count is %d, above the QP.RecvDepth of %d", c.RecvRing.Count, c.QP.RecvDepth)
	case c.KeepAlive != 0 && c.KeepAlive < minKeepAlive:
		problem = fmt.Sprintf("KeepAlive is %v, and the least is %v", c.KeepAlive, minKeepAlive)
	default:
		return hooks.Timing(c.timeout(), c.Retries, c.RNRRetries, c.RNRDelay)
	}
	return verbs.QPAttr{}, fmt.Errorf("%w: %s", ibverbs.ErrInvalid, problem)
}

// defaultDepth is that of [ibverbs.QPConfig].
const defaultDepth = 64

// queues is a connection's queue pair and all else that was made for it.
type queues struct {
	qp             *ibverbs.QP
	ring           *ibverbs.RecvRing
	sharedReceives bool
	owned          []io.Closer // in the order made
}

func (c *Config) createQueues(device *ibverbs.Device, port uint8) (q queues, err error) {
	defer func() {
		if err != nil {
			q, err = queues{}, errors.Join(err, q.close())
		}
	}()
	pd := c.PD
	if pd == nil {
		if pd, err = device.AllocPD(); err != nil {
			return q, err
		}
		q.owned = append(q.owned, pd)
	} else if name := pd.Device().Name(); name != device.Name() {
		return q, fmt.Errorf("%w: %w: it is on %s, and the address leads to %s", ibverbs.ErrInvalid, errOtherDevice, name, device.Name())
	}

	config := c.qpConfig(port)
	q.sharedReceives = config.SRQ != nil
	if config.SendCQ == nil {
		if config.SendCQ, err = pd.Device().CreateCQ(c.cqConfig(config, device)); err != nil {
			return q, err
		}
		q.owned = append(q.owned, config.SendCQ)
	}
	if q.qp, err = pd.CreateQP(config); err != nil {
		return q, err
	}
	q.owned = append(q.owned, q.qp)
	if c.QP.SendCQ == nil && c.CQ.Size == 0 {
		hooks.ProtectCQ(q.qp) // some providers round a depth up a long way
	}
	hooks.NameSilence(q.qp, ErrPeerSilent)
	if c.KeepAlive > 0 {
		hooks.ReserveProbe(q.qp)
	}
	if c.RecvRing.Count > 0 {
		q.ring, err = q.qp.CreateRecvRing(c.RecvRing.Count, c.RecvRing.Size)
	}
	return q, err
}

func (c *Config) qpConfig(port uint8) ibverbs.QPConfig {
	config := c.QP
	config.Port = port
	if config.RecvDepth == 0 && c.RecvRing.Count > defaultDepth {
		config.RecvDepth = c.RecvRing.Count
	}
	if c.KeepAlive > 0 && config.SendDepth >= 0 {
		config.SendDepth = cmp.Or(config.SendDepth, defaultDepth) + 1
	}
	return config
}

// cqConfig sizes the CQ for its queue pair, since not every device can resize one.
func (c *Config) cqConfig(qp ibverbs.QPConfig, device *ibverbs.Device) ibverbs.CQConfig {
	sends, receives := cmp.Or(qp.SendDepth, defaultDepth), cmp.Or(qp.RecvDepth, defaultDepth)
	if qp.SRQ != nil {
		receives = qp.SRQ.Depth()
	}
	config, most := c.CQ, int(device.Attr().OrigAttr.MaxCQE)
	switch {
	case config.Size == 0:
		// Providers round a depth up to a power of two. A bad one is left for
		// CreateQP to name.
		config.Size = min(2*(max(sends, 0)+max(receives, 0)+2), most)
	case c.KeepAlive > 0 && config.Size > 0 && config.Size < most:
		config.Size++
	}
	return config
}

func (q queues) close() error {
	var err error
	for _, object := range slices.Backward(q.owned) {
		err = errors.Join(err, object.Close())
	}
	return err
}
