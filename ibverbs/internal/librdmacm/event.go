package librdmacm

import (
	"bytes"
	"fmt"
	"syscall"
	"unsafe"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/libverbs"
)

// rejectNoService is InfiniBand's reject reason for a port with no listener.
const rejectNoService = 8

var kinds = map[rdmacm.CMEventType]driver.ConnEventKind{
	rdmacm.RDMA_CM_EVENT_ADDR_RESOLVED:    driver.Resolved,
	rdmacm.RDMA_CM_EVENT_ROUTE_RESOLVED:   driver.Resolved,
	rdmacm.RDMA_CM_EVENT_ADDR_ERROR:       driver.Unreachable,
	rdmacm.RDMA_CM_EVENT_ROUTE_ERROR:      driver.Unreachable,
	rdmacm.RDMA_CM_EVENT_UNREACHABLE:      driver.Unreachable,
	rdmacm.RDMA_CM_EVENT_CONNECT_REQUEST:  driver.ConnectRequest,
	rdmacm.RDMA_CM_EVENT_CONNECT_RESPONSE: driver.ConnectResponse,
	rdmacm.RDMA_CM_EVENT_CONNECT_ERROR:    driver.Failed,
	rdmacm.RDMA_CM_EVENT_ESTABLISHED:      driver.Established,
	rdmacm.RDMA_CM_EVENT_REJECTED:         driver.Rejected,
	rdmacm.RDMA_CM_EVENT_DISCONNECTED:     driver.Disconnected,
	rdmacm.RDMA_CM_EVENT_TIMEWAIT_EXIT:    driver.Disconnected, // all that follows a disconnect request that could not be sent
	rdmacm.RDMA_CM_EVENT_MULTICAST_JOIN:   driver.Resolved,
	rdmacm.RDMA_CM_EVENT_MULTICAST_ERROR:  driver.Failed,
	rdmacm.RDMA_CM_EVENT_DEVICE_REMOVAL:   driver.DeviceRemoved,
	rdmacm.RDMA_CM_EVENT_ADDR_CHANGE:      driver.AddressChanged,
}

// translate copies an event. One that is of no use has no Kind.
func translate(raw *rdmacm.CMEvent) driver.ConnEvent {
	param := raw.Param.Conn()
	e := driver.ConnEvent{
		Kind:  kinds[raw.Event],
		Data:  bytes.Clone(unsafe.Slice((*byte)(param.PrivateData), param.PrivateDataLen)),
		Reads: param.InitiatorDepth,
		Errno: syscall.Errno(max(raw.Status, -raw.Status)),
	}
	if raw.ID.PS == rdmacm.RDMA_PS_UDP {
		forDatagrams(raw, &e)
	}
	switch e.Kind {
	case driver.Unreachable:
		// The kernel gives a negative errno, and librdmacm -1 for its own failures.
		if raw.Status == -1 {
			e.Kind, e.Err = driver.Failed, diagnoseDevice(fmt.Errorf("%v: librdmacm could not open or query the device", raw.Event))
		}
	case driver.Rejected:
		// iWARP gives an errno in place of a reason.
		e.Code = int(raw.Status)
		if raw.Status < 0 {
			e.Code = driver.RejectedByPeer
		}
		if raw.Status == rejectNoService || raw.Status == -int32(syscall.ECONNREFUSED) && len(e.Data) == 0 {
			e.Kind = driver.Refused
		}
	case driver.Failed:
		e.Err = fmt.Errorf("handshake failed: %w", e.Errno)
		if raw.Event == rdmacm.RDMA_CM_EVENT_MULTICAST_ERROR {
			e.Err = fmt.Errorf("the membership was refused or dropped: %w", e.Errno)
		}
		// siw_proc_mpareply has this one errno for all of them.
		if e.Errno == syscall.EINVAL && isIWARP(raw.ID) {
			e.Err = fmt.Errorf("it closed its socket, does not speak iWARP, or sent before the dialler did: %w", syscall.ECONNRESET)
		}
	case driver.Established:
		if isIWARP(raw.ID) {
			e.Reads = agreedReads(raw.ID.Verbs, &param)
		}
	}
	return e
}

// forDatagrams amends an event of the other port space.
func forDatagrams(raw *rdmacm.CMEvent, e *driver.ConnEvent) {
	switch {
	case raw.Event == rdmacm.RDMA_CM_EVENT_ESTABLISHED, raw.Event == rdmacm.RDMA_CM_EVENT_MULTICAST_JOIN:
		param := raw.Param.UD()
		e.Kind, e.Peer = driver.Resolved, driver.Destination{Path: param.AHAttr, QPN: param.QPNum, QKey: param.QKey}
	case raw.Event == rdmacm.RDMA_CM_EVENT_UNREACHABLE && raw.Status > 0: // the status of the peer's answer
		e.Kind = driver.Refused
	}
}

// agreedReads finds the peer's read limit at the end of an iWARP handshake.
// Drivers differ in which field has it, so for any but siw (siw_cm_upcall) this
// errs towards letting reads be posted.
func agreedReads(context *verbs.Context, param *rdmacm.ConnParam) uint8 {
	if param.ResponderResources == 0 && isSoftIWARP(context) {
		return 0
	}
	return max(param.InitiatorDepth, param.ResponderResources)
}

func isSoftIWARP(context *verbs.Context) bool {
	device, err := libverbs.Wrap(context)
	return err == nil && device.Quirks().Provider == "siw"
}

func isIWARP(raw *rdmacm.CMID) bool {
	return raw.Verbs != nil && raw.Verbs.Device.TransportType == verbs.IBV_TRANSPORT_IWARP
}
