package cm

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
	"github.com/genverbs/verbs/ibverbs/internal/hook"
	"github.com/genverbs/verbs/ibverbs/internal/librdmacm"
)

var hooks = hook.Get[ibverbs.Device, ibverbs.QP, ibverbs.Option]()

// machine is the connection manager of the real devices.
var machine librdmacm.Manager

// host is a connection manager, and the devices that are in use through it.
type host struct {
	manager    driver.Manager
	lingering  lingerers
	keepAlives keepAlives

	mu      sync.Mutex
	devices map[*verbs.Context]*device
}

func hostOf(ctx context.Context) (*host, error) {
	var manager driver.Manager = &machine
	if other := driver.HostOf(ctx); other != nil {
		var ok bool
		if manager, ok = other.(driver.Manager); !ok {
			return nil, fmt.Errorf("%w: the host has no connection manager", errors.ErrUnsupported)
		}
	}
	return driver.Stored(manager.State(), func() *host {
		return &host{manager: manager, devices: make(map[*verbs.Context]*device)}
	}), nil
}
