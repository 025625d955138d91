package fakeverbs

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

// Device steers one fake device. Its methods are safe for concurrent use.
type Device struct {
	// Name is the name in the device list, such as "mlx5_3".
	Name string

	tb     testing.TB
	handle uintptr
}

var deviceCount atomic.Int32

// New plugs in a device for the length of a test, or skips. The test fails if
// it ends with misuse recorded, an object alive or an event unacknowledged.
func New(tb testing.TB, config Config) *Device {
	tb.Helper()
	Load(tb)
	d := &Device{Name: fmt.Sprintf("%v_%d", config.Provider, deviceCount.Add(1)), tb: tb}
	d.handle = call("fake_plug", uintptr(unsafe.Pointer(cString(d.Name))), uintptr(unsafe.Pointer(config.toC())))
	for port := range uint8(config.toC().ports) {
		for index, gid := range config.gids() {
			d.SetGID(port+1, index, gid)
		}
	}
	tb.Cleanup(d.unplug)
	return d
}

func (d *Device) unplug() {
	call("fake_unplug", d.handle)
	for _, misuse := range d.Misuse() {
		d.tb.Errorf("%s: %s", d.Name, misuse)
	}
	stats := d.Stats()
	if stats.Live != (Objects{}) {
		d.tb.Errorf("%s: objects left behind: %+v", d.Name, stats.Live)
	}
	if stats.AsyncRead != stats.AsyncAcked {
		d.tb.Errorf("%s: %d asynchronous events read, %d acknowledged", d.Name, stats.AsyncRead, stats.AsyncAcked)
	}
}

// SetGID changes one entry of a port's table.
func (d *Device) SetGID(port uint8, index int, gid GID) {
	raw := gid.Addr.As16()
	must(d.tb, call("fake_set_gid", d.handle, uintptr(port), uintptr(index), uintptr(unsafe.Pointer(&raw)), uintptr(gid.Type)),
		"no such port or GID index")
}

// SetLink takes a port up or down, and raises the event that says so.
func (d *Device) SetLink(port uint8, up bool) {
	must(d.tb, call("fake_set_port", d.handle, uintptr(port), cBool(up)), "no such port")
}

// Raise queues events about a port, or about the device for port 0, all at once.
func (d *Device) Raise(port uint8, events ...verbs.EventType) { d.raise(0, port, events) }

func (d *Device) raise(subject uintptr, port uint8, events []verbs.EventType) {
	call("fake_raise", d.handle, subject, uintptr(unsafe.Pointer(unsafe.SliceData(events))), uintptr(len(events)), uintptr(port))
}

// Wake makes every event descriptor readable with no event behind it, so that
// the read gives EAGAIN.
func (d *Device) Wake() { call("fake_wake", d.handle) }

// Remove is a hot unplug. After IBV_EVENT_DEVICE_FATAL, event descriptors and
// commands give EIO and nothing completes. Destroying an object works, and
// gives EIO too.
func (d *Device) Remove() { call("fake_remove", d.handle) }

// Fail makes the next calls of a verb, named as in C, fail with errno.
func (d *Device) Fail(verb string, errno syscall.Errno, times int) {
	must(d.tb, call("fake_fail", d.handle, uintptr(unsafe.Pointer(cString(verb))), uintptr(errno), uintptr(times)),
		"no verb "+verb)
}

// Hold keeps posted sends from running until [Device.Step], [CQ.StepAt] or
// [Device.Release].
func (d *Device) Hold() { call("fake_hold", d.handle, 1) }

// Release runs the held sends, all at once, and holds no more.
func (d *Device) Release() { call("fake_hold", d.handle, 0) }

// Step runs up to n held sends at once, oldest QP first, and returns how many ran.
func (d *Device) Step(n int) int { return int(int32(call("fake_step", d.handle, uintptr(n)))) }

// Misuse returns and forgets the breaches of libibverbs' rules seen so far.
func (d *Device) Misuse() []string {
	report := make([]byte, 4096)
	call("fake_take_misuse", d.handle, uintptr(unsafe.Pointer(&report[0])))
	return strings.FieldsFunc(ffi.ArrayString(report), func(r rune) bool { return r == '\n' })
}
