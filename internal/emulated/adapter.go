package emulated

// Adapter is a kind of emulated device.
type Adapter struct {
	// Name is the provider's, and that of the adapter's folder in csrc.
	Name string
	// Device is the device's name.
	Device string

	pciVendor, pciDevice uint16
	abi                  int
	nodeType             string
	roceV1               bool // how sysfs types the GIDs
}

// MLX5 is a ConnectX adapter, as libmlx5 sees one.
var MLX5 = Adapter{Name: "mlx5", Device: "mlx5_0", pciVendor: 0x15b3, pciDevice: 0x101b, abi: 1, nodeType: "1: CA"}

// EFA is an Elastic Fabric Adapter, as libefa sees one. Its port has only the first address.
var EFA = Adapter{Name: "efa", Device: "efa_0", pciVendor: 0x1d0f, pciDevice: 0xefa1, abi: 1, nodeType: "7: unspecified", roceV1: true}

// Adapters lists them all.
var Adapters = []Adapter{MLX5, EFA}

// The releases of rdma-core that `make deps` installs.
const (
	System = "system"
	Pinned = "65.0"
)

// Config is an adapter and the rdma-core that drives it.
type Config struct {
	Adapter Adapter
	// Release is System, or the name of a prefix in the cache, such as Pinned.
	Release string
}

// Configs returns the adapter with the system's rdma-core and with the pinned one.
func (a Adapter) Configs() []Config { return []Config{{a, System}, {a, Pinned}} }

func (c Config) String() string { return c.Adapter.Name + "-" + c.Release }
