package fakeverbs

import (
	"net/netip"

	"github.com/genverbs/verbs"
)

// Config describes a device. The zero value is an mlx5 RoCE adapter with one
// port, every feature, and an edge trigger.
type Config struct {
	Provider Provider
	// Without lists the features that the device refuses.
	Without Features
	// LevelTriggered makes arming a CQ that is not empty raise an event.
	LevelTriggered bool
	// InfiniBand gives the ports LIDs, and lets paths do without a GID.
	InfiniBand bool
	// TwoPorts adds a second port.
	TwoPorts bool
	// GIDs is each port's table. The default is that of a RoCE port with one
	// IPv4 address, or of an InfiniBand port.
	GIDs []GID
	// Memlock is how many bytes can be registered before ENOMEM; 0 is no limit.
	Memlock uint64
}

// Provider is the driver whose name and quirks a device takes.
type Provider uint64

// The providers.
const (
	// MLX5 takes the CQ's spinlock to post and to destroy or reset a QP, drops
	// a destroyed QP's completions, and ignores arming while an event is unread.
	MLX5 Provider = iota
	// RXE sleeps in posting a send and in arming, fails a post with no bad
	// request, says ENOSPC for a full queue in ibv_wr_complete, and keeps a
	// receive posted on a failed QP until it is moved to the error state again.
	RXE
	// SIW returns negative errors, and 0 from a send chain accepted in part.
	SIW
	// EFA refuses to arm for solicited completions only.
	EFA
	// Unknown is a provider that no caller has heard of.
	Unknown
)

// Providers lists them all.
var Providers = []Provider{MLX5, RXE, SIW, EFA, Unknown}

func (p Provider) String() string { return [...]string{"mlx5", "rxe", "siw", "efa", "unknown"}[p] }

// Features is a set of optional abilities.
type Features uint64

// The features.
const (
	Extended Features = 1 << iota // extended CQs and QPs
	Timestamps
	Moderation
	OnDemandPaging
	DMABuf // any file that can be mapped stands for a dmabuf
	Windows
	Flush // with atomic write
)

// GID is an entry of a port's table. The zero value is an empty slot.
type GID struct {
	// Addr is the GID; an IPv4 address stands for its IPv4-mapped form.
	Addr netip.Addr
	Type verbs.GIDType
}

func (c Config) gids() []GID {
	linkLocal, ipv4 := netip.MustParseAddr("fe80::1"), netip.MustParseAddr("192.0.2.1")
	switch {
	case c.GIDs != nil:
		return c.GIDs
	case c.InfiniBand:
		return []GID{{linkLocal, verbs.IBV_GID_TYPE_IB}}
	default:
		return []GID{
			{linkLocal, verbs.IBV_GID_TYPE_ROCE_V1}, {linkLocal, verbs.IBV_GID_TYPE_ROCE_V2},
			{ipv4, verbs.IBV_GID_TYPE_ROCE_V1}, {ipv4, verbs.IBV_GID_TYPE_ROCE_V2},
		}
	}
}

// deviceConfig is struct device_config.
type deviceConfig struct {
	provider                                   Provider
	features                                   Features
	levelTriggered, infiniband, ports, memlock uint64
}

func (c Config) toC() *deviceConfig {
	return &deviceConfig{
		provider:       c.Provider,
		features:       ^c.Without,
		levelTriggered: uint64(cBool(c.LevelTriggered)),
		infiniband:     uint64(cBool(c.InfiniBand)),
		ports:          1 + uint64(cBool(c.TwoPorts)),
		memlock:        c.Memlock,
	}
}
