package ibverbs

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/pollfd"
	"github.com/genverbs/verbs/ibverbs/internal/provider"
)

// Device is an open RDMA device, from which all other objects are made.
type Device struct {
	node     node
	raw      *verbs.Context
	name     string
	attr     verbs.DeviceAttrEx
	provider provider.Provider
	direct   provider.Verbs // called by the direct path
	watcher  *pollfd.Watcher
	events   eventQueue
	failure  atomic.Pointer[error]
	borrows  int // guarded by borrowing

	life sync.RWMutex

	mu       sync.Mutex
	serial   uint64
	channels map[*Channel]struct{}
	cqs      map[*verbs.CQ]*CQ
	qps      map[*verbs.QP]*QP
	srqs     map[*verbs.SRQ]*SRQ
	oldGIDs  map[uint8][]GID // see Device.gids
}

// Option changes how a device is opened.
type Option func(*settings)

type settings struct {
	path CallPath
}

// contexts maps each *verbs.Context in use to its *Device. It also keeps every
// open object, and so its registered memory, from the garbage collector.
var contexts sync.Map

// AdoptDevice wraps a context that was opened through package verbs. The
// Device reads the context's asynchronous events until it is closed. The
// context stays the caller's to close, after the Device.
func AdoptDevice(context *verbs.Context, options ...Option) (*Device, error) {
	d, err := newDevice(context, false, options)
	return d, during("adopt device", err)
}

func newDevice(context *verbs.Context, owned bool, options []Option) (_ *Device, err error) {
	if context == nil {
		return nil, invalid("the context is nil")
	}
	var s settings
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	d := &Device{
		raw:      context,
		channels: map[*Channel]struct{}{},
		cqs:      map[*verbs.CQ]*CQ{},
		qps:      map[*verbs.QP]*QP{},
		srqs:     map[*verbs.SRQ]*SRQ{},
	}
	d.node = node{device: d, destroy: func() error { return d.destroy(owned) }}
	if d.name, err = verbs.GetDeviceName(context.Device); err != nil {
		return nil, err
	}
	if err := verbs.QueryDeviceEx(context, nil, &d.attr); err != nil {
		return nil, err
	}
	d.provider = provider.Identify(uintptr(context.Ops.PollCQ), d.name)
	if d.direct, err = s.path.directVerbs(d.provider); err != nil {
		return nil, err
	}
	if _, taken := contexts.LoadOrStore(context, d); taken {
		return nil, invalid("the context already belongs to a Device")
	}
	if d.watcher, err = pollfd.Watch(int(context.AsyncFD), d.readEvent, d.fail); err != nil {
		contexts.Delete(context)
		return nil, err
	}
	return d, nil
}

func (d *Device) destroy(owned bool) error {
	d.watcher.Stop()
	d.setFailure(ErrClosed)
	contexts.Delete(d.raw)
	if !owned {
		return nil
	}
	d.node.destroy = nil // the library frees the context even if it fails
	return destroyed(verbs.CloseDevice(d.raw))
}

// Close closes the device and all that was made from it.
func (d *Device) Close() error { return d.node.close() }

// Name returns the device's name, such as "mlx5_0".
func (d *Device) Name() string { return d.name }

// Attr returns the device's limits and capabilities.
func (d *Device) Attr() verbs.DeviceAttrEx { return d.attr }

// Vectors returns how many completion vectors the device has.
func (d *Device) Vectors() int {
	n, _ := use(&d.node, func() (int, error) { return int(d.raw.NumCompVectors), nil })
	return n
}

// Err returns nil while the device works, and then an error that matches
// [ErrDeviceFailed] or [ErrClosed], whichever came first.
func (d *Device) Err() error {
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Raw returns the device's context, or nil after Close.
func (d *Device) Raw() *verbs.Context { return handle(&d.node, d.raw) }

func (d *Device) setFailure(err error) {
	if d.failure.CompareAndSwap(nil, &err) {
		d.events.end(err)
	}
}

// failed returns the error for a device that stopped working.
func (d *Device) failed(cause error) error {
	return fmt.Errorf("%s: %w: %w", d.name, ErrDeviceFailed, cause)
}

// fail refuses further posts, and ends every wait once it has taken what is left.
func (d *Device) fail(cause error) {
	d.setFailure(d.failed(cause))
	for _, qp := range values(d, d.qps) {
		qp.send.stop(d.Err())
		qp.recv.stop(d.Err())
	}
	for _, srq := range values(d, d.srqs) {
		srq.recv.stop(d.Err())
	}
	for _, cq := range values(d, d.cqs) {
		cq.fail(d.Err())
	}
	for _, c := range keys(d, d.channels) {
		c.queues.Fail(d.Err())
	}
}
