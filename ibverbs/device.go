package ibverbs

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/address"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/libverbs"
	"github.com/genverbs/verbs/ibverbs/internal/lifetime"
	"github.com/genverbs/verbs/ibverbs/internal/logqueue"
	"github.com/genverbs/verbs/ibverbs/internal/mlx5"
	"github.com/genverbs/verbs/ibverbs/internal/quirks"
)

// Device is an open RDMA device, from which all other objects are made.
type Device struct {
	node        node
	driver      driver.Device
	name        string
	attr        verbs.DeviceAttrEx
	quirks      quirks.Quirks
	transport   verbs.TransportType
	direct      quirks.Verbs // called by the direct path
	stopWatcher func()
	takesDCI    func() bool
	events      eventQueue
	failure     atomic.Pointer[error]
	borrowed    bool // the connection manager closes it
	source      address.Source
	addresses   *address.Table
	logger      *slog.Logger
	logs        logqueue.Queue

	// raw keeps apart the calls that hand out or adopt raw queues.
	raw sync.Mutex
	// adopting keeps an object from being adopted twice. It comes before raw.
	adopting sync.Mutex

	// mu guards the tables, by which events find their subjects.
	mu       sync.Mutex
	channels map[*verbs.CompChannel]*Channel
	cqs      map[*verbs.CQ]*CQ
	qps      map[*verbs.QP]*QP
	srqs     map[*verbs.SRQ]*SRQ
	mrs      map[*verbs.MR]*MR
	pools    map[*MR]*Pool
}

// Option changes how a device is opened.
type Option func(*settings)

type settings struct {
	path   CallPath
	source Source
	logger *slog.Logger
}

// contexts maps each *verbs.Context in use to its *Device. It also keeps every
// open object, and so its registered memory, from the garbage collector.
var contexts sync.Map

// AdoptDevice wraps a context that was opened through package verbs. The
// Device reads the context's asynchronous events until it is closed. The
// context stays the caller's to close, after the Device.
func AdoptDevice(context *verbs.Context, options ...Option) (*Device, error) {
	if context == nil || context.Device == nil {
		return nil, during("adopt device", invalid("the context is nil, or was not opened by package verbs"))
	}
	opened, err := libverbs.Wrap(context)
	if err != nil {
		return nil, during("adopt device", err)
	}
	d, err := newDevice(opened, false, options)
	return d, during("adopt device", err)
}

func settingsOf(options []Option) (s settings) {
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	return s
}

func newDevice(opened driver.Device, owned bool, options []Option) (_ *Device, err error) {
	s := settingsOf(options)
	if s.path == PathNative {
		if opened, err = mlx5.Wrap(opened); err != nil {
			return nil, err
		}
	}
	d := &Device{
		driver: opened, name: opened.Name(), quirks: opened.Quirks(), transport: opened.Transport(), source: address.Source(s.source), logger: s.logger,
		channels: map[*verbs.CompChannel]*Channel{},
		cqs:      map[*verbs.CQ]*CQ{},
		qps:      map[*verbs.QP]*QP{},
		srqs:     map[*verbs.SRQ]*SRQ{},
		mrs:      map[*verbs.MR]*MR{},
		pools:    map[*MR]*Pool{},
	}
	d.node.device, d.takesDCI = d, sync.OnceValue(d.tryDCI)
	d.node.Root(lifetime.Spec{Destroy: d.destructor(owned)})
	if err := opened.QueryDevice(&d.attr); err != nil {
		return nil, err
	}
	d.addresses = address.New(opened, d.attr.OrigAttr.PhysPortCnt)
	if d.direct, err = s.path.directVerbs(&d.quirks); err != nil {
		return nil, err
	}
	if _, taken := contexts.LoadOrStore(opened.Context(), d); taken {
		return nil, invalid("the context already belongs to a Device")
	}
	if d.stopWatcher, err = opened.WatchEvents(d.findEvent, d.fail); err != nil {
		contexts.Delete(opened.Context())
		return nil, err
	}
	return d, nil
}

// destructor does its work once, since the library frees the context even if closing it fails.
func (d *Device) destructor(owned bool) func() error {
	var once sync.Once
	return func() (err error) {
		once.Do(func() {
			d.stopWatcher()
			d.addresses.Close()
			d.setFailure(ErrClosed)
			contexts.Delete(d.driver.Context())
			if owned {
				if err = d.driver.Close(); errors.Is(err, syscall.EIO) { // it was removed, and nothing is left to ask
					err = nil
				}
			}
		})
		return err
	}
}

// Close closes the device and all that was made from it.
func (d *Device) Close() error { return closeObject(d) }

// Name returns the device's name, such as "mlx5_0".
func (d *Device) Name() string { return d.name }

// Provider returns rdma-core's name for the device's driver, such as "mlx5", or "" if it is unknown.
func (d *Device) Provider() string { return d.quirks.Provider }

// Transport returns IBV_TRANSPORT_IWARP for iWARP, and IBV_TRANSPORT_IB for InfiniBand and RoCE.
func (d *Device) Transport() verbs.TransportType { return d.transport }

// Attr returns the device's limits and capabilities.
func (d *Device) Attr() verbs.DeviceAttrEx { return d.attr }

// Vectors returns how many completion vectors the device has.
func (d *Device) Vectors() int {
	n, _ := use(d, func() (int, error) { return int(d.driver.Context().NumCompVectors), nil })
	return n
}

// Err returns nil while the device works, and then an error that matches
// [ErrDeviceFailed] or [ErrClosed], whichever came first.
func (d *Device) Err() error {
	if err := made(d); err != nil {
		return err
	}
	if err := d.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// Raw returns the device's context. Like every Raw method it returns nil after
// Close, and on the in-memory device of package ibverbstest.
func (d *Device) Raw() *verbs.Context {
	return handle(d, func() *verbs.Context { return d.driver.Context() })
}

func (d *Device) setFailure(err error) {
	if d.failure.CompareAndSwap(nil, &err) {
		d.events.end(err)
		d.logEnd(err)
	}
}

// failed returns the error for a device that stopped working.
func (d *Device) failed(cause error) error {
	return fmt.Errorf("%s: %w: %w", d.name, ErrDeviceFailed, cause)
}

// fail refuses further posts, and ends every wait once it has taken what is left.
func (d *Device) fail(cause error) {
	d.setFailure(d.failed(cause))
	d.refusePosts(d.Err())
	failCQs(d.Err(), values(d, d.cqs)...)
	for _, c := range values(d, d.channels) {
		c.queues.Fail(d.Err())
	}
}

func (d *Device) refusePosts(cause error) {
	for _, qp := range values(d, d.qps) {
		qp.refuse(cause)
	}
	for _, srq := range values(d, d.srqs) {
		srq.recv.Refuse(cause)
	}
}
