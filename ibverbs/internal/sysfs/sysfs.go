// Package sysfs reads what the kernel says of RDMA devices. A file that is
// missing, or that holds something else, gives no value rather than an error.
package sysfs

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const (
	devices = "class/infiniband"
	nodes   = "class/infiniband_verbs"
)

func list(sys fs.FS, dir string) (names []string) {
	entries, _ := fs.ReadDir(sys, dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func read(sys fs.FS, name ...string) string {
	data, err := fs.ReadFile(sys, path.Join(name...))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(data))
}

// Devices returns the names of the kernel's devices.
func Devices(sys fs.FS) []string { return list(sys, devices) }

// LacksVerbs reports whether sysfs is mounted, and shows that ib_uverbs is not loaded.
func LacksVerbs(sys fs.FS) bool {
	_, err := fs.Stat(sys, nodes)
	return errors.Is(err, fs.ErrNotExist) && len(list(sys, "class")) > 0
}

// Node returns the name of a device's file in /dev/infiniband, or "".
func Node(sys fs.FS, device string) string {
	for _, node := range list(sys, nodes) {
		if read(sys, nodes, node, "ibdev") == device {
			return node
		}
	}
	return ""
}

// PCIAddress returns "" for a device that is not on that bus.
func PCIAddress(sys fs.FS, device string) string {
	for line := range strings.Lines(read(sys, devices, device, "device/uevent")) {
		if address, found := strings.CutPrefix(line, "PCI_SLOT_NAME="); found {
			return strings.TrimSpace(address)
		}
	}
	return ""
}

// NUMANode returns -1 if the node is unknown, as the kernel does.
func NUMANode(sys fs.FS, device string) int {
	node, err := strconv.Atoi(read(sys, devices, device, "device/numa_node"))
	if err != nil {
		return -1
	}
	return node
}

// LocalCPUs expands a list such as "0-3,8".
func LocalCPUs(sys fs.FS, device string) (cpus []int) {
	for span := range strings.SplitSeq(read(sys, devices, device, "device/local_cpulist"), ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil {
			return nil
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, int(cpu))
		}
	}
	return cpus
}

// Counters reads a directory of a device, such as "ports/1/counters".
func Counters(sys fs.FS, device, dir string) map[string]uint64 {
	counters := map[string]uint64{}
	dir = path.Join(devices, device, dir)
	for _, name := range list(sys, dir) {
		// lifespan is a setting: how long the kernel keeps the values that it has fetched.
		if value, err := strconv.ParseUint(read(sys, dir, name), 10, 64); err == nil && name != "lifespan" {
			counters[name] = value
		}
	}
	return counters
}

// InterfacePKey returns the P_Key of an IPoIB interface, or 0.
func InterfacePKey(sys fs.FS, name string) uint16 {
	key, _ := strconv.ParseUint(read(sys, "class/net", name, "pkey"), 0, 16)
	return uint16(key)
}
