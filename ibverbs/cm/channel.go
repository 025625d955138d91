package cm

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
)

// event is a copy of a librdmacm event, which was acknowledged already.
type event struct {
	kind    rdmacm.CMEventType
	status  int32
	data    []byte
	request *id   // the new identifier of a connect request
	err     error // why no more events will come; the rest is then unset
}

// channel is the event channel that all identifiers share.
type channel struct {
	raw     *rdmacm.EventChannel
	watcher *pollfd.Watcher

	// Guarded by channels.
	ids  map[*rdmacm.CMID]*id
	refs int
}

var channels struct {
	sync.Mutex
	current *channel
}

// acquireChannel returns the channel with one more reference.
func acquireChannel() (*channel, error) {
	channels.Lock()
	defer channels.Unlock()
	if channels.current == nil {
		c, err := openChannel()
		if err != nil {
			return nil, err
		}
		channels.current = c
	}
	channels.current.refs++
	return channels.current, nil
}

func openChannel() (*channel, error) {
	// libibverbs tries only once to load its providers.
	if err := spareDescriptors(); err != nil {
		return nil, err
	}
	raw, err := rdmacm.CreateEventChannel()
	if errors.Is(err, syscall.ENODEV) || errors.Is(err, syscall.ENOENT) {
		return nil, fmt.Errorf("%w, or the rdma_ucm module is not loaded: %w", ibverbs.ErrNoDevice, err)
	}
	if err != nil {
		return nil, err
	}
	c := &channel{raw: raw, ids: make(map[*rdmacm.CMID]*id)}
	if c.watcher, err = pollfd.Watch(int(raw.FD), c.dispatch, c.fail); err != nil {
		return nil, errors.Join(err, rdmacm.DestroyEventChannel(raw))
	}
	return c, nil
}

// release drops a reference. After the last one the caller must call close.
func (c *channel) release() (last bool) {
	channels.Lock()
	defer channels.Unlock()
	c.refs--
	if c.refs == 0 && channels.current == c {
		channels.current = nil
	}
	return c.refs == 0
}

func (c *channel) close() {
	c.watcher.Stop()
	_ = rdmacm.DestroyEventChannel(c.raw) // fails only without the library
}

// dispatch reads one event. It is acknowledged before any handler runs, so
// destroying an identifier never waits for one.
func (c *channel) dispatch() error {
	raw, err := rdmacm.GetCMEvent(c.raw)
	if err != nil {
		return err
	}
	param := raw.Param.Conn()
	e := event{kind: raw.Event, status: raw.Status}
	e.data = bytes.Clone(unsafe.Slice((*byte)(param.PrivateData), param.PrivateDataLen))
	subject, request := raw.ID, (*rdmacm.CMID)(nil)
	if e.kind == rdmacm.RDMA_CM_EVENT_CONNECT_REQUEST {
		subject, request = raw.ListenID, raw.ID
	}

	// Until the acknowledgement, subject cannot be freed and its address reused.
	channels.Lock()
	target := c.ids[subject]
	if target != nil {
		c.refs++ // so that no handler drops the last one, and waits for itself
		if request != nil {
			e.request = &id{channel: c, raw: request}
			c.ids[request] = e.request
			c.refs++
		}
	}
	channels.Unlock()
	err = rdmacm.AckCMEvent(raw)

	switch {
	case target != nil:
		target.deliver(e)
		if c.release() {
			go c.close()
		}
	case request != nil:
		_ = rdmacm.DestroyID(request) // the listener has closed; the peer gets a rejection
	}
	return err
}

// fail ends every identifier, as none will hear of anything again. New ones
// get a new channel.
func (c *channel) fail(err error) {
	channels.Lock()
	if channels.current == c {
		channels.current = nil
	}
	ids := slices.Collect(maps.Values(c.ids))
	channels.Unlock()
	for _, id := range ids {
		id.handle(event{err: fmt.Errorf("read connection events: %w", err)})
	}
}
