package ibverbs

import "github.com/genverbs/verbs"

// Access is what may be done with a region, besides reading it locally.
type Access uint32

// The rights and options of a region.
const (
	// LocalWrite lets it take receives and the results of reads and atomics. On an
	// iWARP adapter the first read into it registers it once more, with RemoteWrite under another key.
	LocalWrite = Access(verbs.IBV_ACCESS_LOCAL_WRITE)
	// RemoteWrite lets peers write it, and implies LocalWrite.
	RemoteWrite = Access(verbs.IBV_ACCESS_REMOTE_WRITE)
	// RemoteRead lets peers read it.
	RemoteRead = Access(verbs.IBV_ACCESS_REMOTE_READ)
	// RemoteAtomic lets peers run atomics on it, and implies LocalWrite.
	RemoteAtomic = Access(verbs.IBV_ACCESS_REMOTE_ATOMIC)
	// RemoteFlushGlobal and RemoteFlushPersistent allow each kind of [QP.PostFlush].
	RemoteFlushGlobal     = Access(verbs.IBV_ACCESS_FLUSH_GLOBAL)
	RemoteFlushPersistent = Access(verbs.IBV_ACCESS_FLUSH_PERSISTENT)
	// WindowBind lets an [MW] be bound to it.
	WindowBind = Access(verbs.IBV_ACCESS_MW_BIND)
	// OnDemand pins no pages: the device faults them in as it needs them. A request
	// is refused if the device cannot do that for its operation and type of QP.
	OnDemand = Access(verbs.IBV_ACCESS_ON_DEMAND)
	// RelaxedOrdering lets the bus reorder writes to it, which is faster on
	// some hosts. Only a completion then shows that data has arrived. A device
	// that lacks it ignores it.
	RelaxedOrdering = Access(verbs.IBV_ACCESS_RELAXED_ORDERING)

	// pinned is what a region has that is not OnDemand. The device never sees it.
	pinned Access = 1 << 31
	// addressable is what a region has whose addresses are known to be the process's.
	addressable Access = 1 << 30

	remoteRights = RemoteWrite | RemoteRead | RemoteAtomic
	knownAccess  = LocalWrite | remoteRights | RemoteFlushGlobal | RemoteFlushPersistent | WindowBind | OnDemand | RelaxedOrdering
)

// String returns the C names of the flags.
func (a Access) String() string { return verbs.AccessFlags(a).String() }

// implied adds what the device demands along with a.
func (a Access) implied() Access {
	if a&(RemoteWrite|RemoteAtomic) != 0 {
		return a | LocalWrite
	}
	return a
}

// pinnedFor returns pinned if a type of QP cannot fault pages in for an operation.
func (d *Device) pinnedFor(t *transport, op verbs.ODPTransportCapBits) Access {
	if t.onDemand != nil && t.onDemand(&d.attr.ODPCaps.PerTransportCaps)&op == 0 {
		return pinned
	}
	return 0
}
