package emulated

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// host is what sysfs says: how many devices libibverbs finds, and the ports of each.
type host struct {
	Adapter
	devices int
	ports   []Port
}

func (a Adapter) newHost() *host { return &host{a, 1, []Port{RoCE()}} }

func (h *host) name(device int) string { return fmt.Sprint(h.Name, "_", device) }

func (h *host) files() map[string]string {
	files := map[string]string{"class/infiniband_verbs/abi_version": "6"}
	alias := fmt.Sprintf("pci:v%08Xd%08Xsv%08Xsd00000000bc02sc00i00", h.pciVendor, h.pciDevice, h.pciVendor)
	for i := range h.devices {
		node, device := fmt.Sprintf("class/infiniband_verbs/uverbs%d/", i), "class/infiniband/"+h.name(i)+"/"
		files[node+"ibdev"] = h.name(i)
		files[node+"dev"] = "1:3" // /dev/null
		files[node+"abi_version"] = strconv.Itoa(h.abi)
		files[node+"device/modalias"] = alias
		files[device+"device/modalias"] = alias
		files[device+"device/vendor"] = fmt.Sprintf("%#x", h.pciVendor)
		files[device+"device/device"] = fmt.Sprintf("%#x", h.pciDevice)
		files[device+"node_type"] = h.nodeType
		files[device+"node_guid"] = "0200:00ff:fe00:0001"
		for n, port := range h.ports {
			h.describe(files, fmt.Sprintf("%sports/%d/", device, n+1), port)
		}
	}
	return files
}

func (h *host) describe(files map[string]string, dir string, p Port) {
	files[dir+"link_layer"], files[dir+"state"] = "Ethernet", "4: ACTIVE"
	if p.InfiniBand {
		files[dir+"link_layer"] = "InfiniBand"
	}
	if p.Down {
		files[dir+"state"] = "1: DOWN"
	} else if p.InfiniBand && p.LID == 0 {
		files[dir+"state"] = "2: INIT"
	}
	files[dir+"lid"], files[dir+"sm_lid"] = fmt.Sprintf("%#x", p.LID), fmt.Sprintf("%#x", p.SMLID)
	for i, key := range p.PKeys {
		files[fmt.Sprint(dir, "pkeys/", i)] = fmt.Sprintf("0x%04x", key)
	}
	for i, gid := range p.GIDs {
		raw := gid.Addr.As16()
		text := fmt.Sprintf("%x", raw[:2])
		for pair := range slices.Chunk(raw[2:], 2) {
			text += fmt.Sprintf(":%x", pair)
		}
		files[fmt.Sprint(dir, "gids/", i)] = text
		if kind := fmt.Sprint(dir, "gid_attrs/types/", i); h.roceV1 || gid.RoCEv1 || p.InfiniBand {
			files[kind] = "IB/RoCE v1"
		} else {
			files[kind] = "RoCE v2"
		}
	}
}

// write brings a tree up to date. A reader never sees half a file.
func (h *host) write(root string) error {
	files, wanted := h.files(), map[string]bool{}
	for name, text := range files {
		for dir := name; dir != "."; dir = filepath.Dir(dir) {
			wanted[dir] = true
		}
		path, draft := filepath.Join(root, name), root+".draft"
		if old, _ := os.ReadFile(path); string(old) == text+"\n" {
			continue
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(draft, []byte(text+"\n"), 0o600), os.Rename(draft, path)); err != nil {
			return err
		}
	}
	return fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." || wanted[name] {
			return err
		}
		if err := os.RemoveAll(filepath.Join(root, name)); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
}
