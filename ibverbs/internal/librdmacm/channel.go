package librdmacm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
)

// channel is an event channel, and the goroutine that reads it.
type channel struct {
	opener
	manager *Manager
	raw     *rdmacm.EventChannel
	watcher *pollfd.Watcher
	// reading keeps rdma_create_id out of rdma_get_cm_event, which queries the
	// event's identifier by the kernel's number for it. If that one is being
	// destroyed and a new one takes the number, librdmacm follows a null pointer.
	reading sync.RWMutex

	// Guarded by the manager.
	ids  map[*rdmacm.CMID]*id
	refs int
	// failed means that the kernel has destroyed the identifiers, or is about to.
	failed bool
}

func watch(m *Manager, o opener, raw *rdmacm.EventChannel) (c *channel, err error) {
	c = &channel{opener: o, manager: m, raw: raw, ids: make(map[*rdmacm.CMID]*id)}
	if c.watcher, err = pollfd.Watch(int(raw.FD), c.dispatch, c.fail); err != nil {
		o.close()
		return nil, errors.Join(err, rdmacm.DestroyEventChannel(raw))
	}
	return c, nil
}

// create makes a raw identifier whose events go to owner.
func (c *channel) create(owner *id, space rdmacm.PortSpace) (raw *rdmacm.CMID, err error) {
	c.reading.RLock()
	err = c.call(func() (err error) {
		raw, err = rdmacm.CreateID(c.raw, 0, space)
		return err
	})
	c.reading.RUnlock()
	if err != nil {
		return nil, err
	}
	c.manager.mu.Lock()
	defer c.manager.mu.Unlock()
	c.ids[raw] = owner
	return raw, nil
}

// destroy undoes create, and takes nil too.
func (c *channel) destroy(raw *rdmacm.CMID) error {
	if raw == nil {
		return nil
	}
	c.manager.mu.Lock()
	delete(c.ids, raw)
	failed := c.failed
	c.manager.mu.Unlock()
	if err := c.call(func() error { return rdmacm.DestroyID(raw) }); !failed {
		return err
	}
	return nil
}

// release drops a reference. After the last one the caller must call close.
func (c *channel) release() (last bool) {
	m := c.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	c.refs--
	if c.refs == 0 && m.current == c {
		m.current = nil
	}
	return c.refs == 0
}

// retire makes new identifiers get a new channel.
func (c *channel) retire() {
	c.manager.mu.Lock()
	defer c.manager.mu.Unlock()
	if c.manager.current == c {
		c.manager.current = nil
	}
}

// leave is release for any goroutine but the channel's.
func (c *channel) leave() {
	if c.release() {
		c.close()
	}
}

func (c *channel) close() {
	c.watcher.Stop()
	_ = rdmacm.DestroyEventChannel(c.raw) // fails only without the library
	c.opener.close()
}

// dispatch reads one event. It is acknowledged before any handler runs, so
// destroying an identifier never waits for one.
func (c *channel) dispatch() error {
	c.reading.Lock()
	var raw *rdmacm.CMEvent
	err := c.call(func() (err error) {
		raw, err = rdmacm.GetCMEvent(c.raw)
		return err
	})
	c.reading.Unlock()
	if err != nil {
		return err
	}
	e := translate(raw)
	subject, request := raw.ID, (*rdmacm.CMID)(nil)
	if e.Kind == driver.ConnectRequest {
		subject, request = raw.ListenID, raw.ID
	}

	// Until the acknowledgement, subject cannot be freed and its address reused.
	c.manager.mu.Lock()
	target := c.ids[subject]
	if target != nil {
		c.refs++ // so that no handler drops the last one, and waits for itself
		if request != nil {
			c.ids[request] = &id{channel: c, raw: request}
			e.Request = c.ids[request]
			c.refs++
		}
	}
	c.manager.mu.Unlock()
	err = rdmacm.AckCMEvent(raw)

	switch {
	case target != nil:
		target.deliver(e)
		if c.release() {
			go c.close()
		}
	case request != nil:
		_ = c.call(func() error { return rdmacm.DestroyID(request) }) // the listener has closed; the peer gets a rejection
	}
	return err
}

// fail ends every identifier, as none will hear of anything again. New ones
// get a new channel. Severing the file tells the peers, and frees the ports.
func (c *channel) fail(err error) {
	c.retire()
	m := c.manager
	m.mu.Lock()
	ids := slices.Collect(maps.Values(c.ids))
	c.refs++ // as in dispatch
	closing := c.refs == 1
	c.failed = true
	m.mu.Unlock()
	for _, id := range ids {
		if id != nil {
			id.deliver(driver.ConnEvent{Kind: driver.Failed, Err: fmt.Errorf("read connection events: %w", err)})
		}
	}
	if !closing {
		go func() {
			c.watcher.Stop()
			_ = sever(c.raw.FD) // or else the last identifier closes it
			c.leave()
		}()
	}
}
