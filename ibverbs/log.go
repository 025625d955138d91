package ibverbs

import (
	"cmp"
	"log/slog"
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/qpstate"
)

var defaultLogger atomic.Pointer[slog.Logger]

// SetLogger has every device log its asynchronous events, its failure and its
// QPs' changes of state. That includes the devices of package cm. With nil, the
// default, nothing is logged. No single request is ever logged.
//
// The handler runs on a goroutine of its own, so it may block, or call this
// package. If it falls 4096 records behind, it is told how many were dropped.
func SetLogger(logger *slog.Logger) { defaultLogger.Store(logger) }

// WithLogger overrides [SetLogger] for one device.
func WithLogger(logger *slog.Logger) Option { return func(s *settings) { s.logger = logger } }

// log may be called with any lock held.
func (d *Device) log(level slog.Level, message string, attrs ...slog.Attr) {
	if logger := cmp.Or(d.logger, defaultLogger.Load()); logger != nil {
		d.logs.Log(logger, level, message, append([]slog.Attr{slog.String("device", d.name)}, attrs...)...)
	}
}

func (d *Device) logEnd(cause error) {
	if cause != ErrClosed {
		d.log(slog.LevelError, "RDMA device failed", slog.Any("error", cause))
	}
}

func (d *Device) logEvent(event Event) {
	level, attrs := slog.LevelInfo, []slog.Attr{slog.String("event", event.Type.String())}
	switch event.Type {
	case verbs.IBV_EVENT_CQ_ERR, verbs.IBV_EVENT_QP_FATAL, verbs.IBV_EVENT_QP_REQ_ERR, verbs.IBV_EVENT_QP_ACCESS_ERR, verbs.IBV_EVENT_PATH_MIG_ERR,
		verbs.IBV_EVENT_SRQ_ERR, verbs.IBV_EVENT_WQ_FATAL, verbs.IBV_EVENT_PORT_ERR, verbs.IBV_EVENT_DEVICE_FATAL:
		level = slog.LevelWarn
	}
	if event.Port != 0 {
		attrs = append(attrs, slog.Int("port", int(event.Port)))
	}
	if event.QP != nil {
		attrs = append(attrs, slog.Uint64("qpn", uint64(event.QP.QPN())))
	}
	d.log(level, "RDMA event", attrs...)
}

func (d *Device) logState(qpn uint32, s qpstate.State) {
	if s.Phase == qpstate.Stopped { // to the user it is still failed
		return
	}
	level, attrs := slog.LevelDebug, []slog.Attr{slog.Uint64("qpn", uint64(qpn)), slog.String("state", stateName(s))}
	if s.Phase == qpstate.Failed && !s.Aborted {
		level = slog.LevelWarn
	}
	// A cause that was learned after the failure comes with the closing.
	if s.Phase >= qpstate.Failed && s.Cause != nil {
		attrs = append(attrs, slog.Any("error", s.Cause))
	}
	d.log(level, "RDMA QP state", attrs...)
}

func stateName(s qpstate.State) string {
	if s.Aborted && (s.Phase == qpstate.Failed || s.Phase == qpstate.Stopped) {
		return "aborted"
	}
	return [...]string{
		qpstate.Reset: "reset", qpstate.Connecting: "connecting", qpstate.Ready: "ready",
		qpstate.Failed: "failed", qpstate.Stopped: "failed", qpstate.Closed: "closed",
	}[s.Phase]
}
