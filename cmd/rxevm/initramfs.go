//go:build linux

package main

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/cmd/rxevm/internal/kernel"
	"github.com/genverbs/verbs/cmd/rxevm/internal/wire"
)

// newInitramfs packs this program and the modules into a file with no name, so
// that nothing is left on disk however rxevm ends.
func newInitramfs(modules []kernel.Module) (*os.File, error) {
	self, err := staticSelf()
	if err != nil {
		return nil, err
	}
	var archive cpio
	archive.add(wire.InitPath, unix.S_IFREG|0o755, self)
	archive.add(wire.ModuleDir, unix.S_IFDIR|0o755, nil)
	for i, module := range modules {
		archive.add(fmt.Sprintf("%s/%04d-%s", wire.ModuleDir, i, module.Name), unix.S_IFREG|0o644, module.Image)
	}
	archive.add("TRAILER!!!", 0, nil)

	fd, err := unix.MemfdCreate("initramfs", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	file := os.NewFile(uintptr(fd), "initramfs")
	if _, err := archive.WriteTo(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func staticSelf() ([]byte, error) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(self))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, errors.New("rxevm is the VM's first process and must be a static binary: build it without -race and -buildmode=pie")
	}
	return self, nil
}

// cpio is an archive in the "newc" format, the one that the kernel unpacks.
type cpio struct{ bytes.Buffer }

func (c *cpio) add(path string, mode int, data []byte) {
	name := strings.TrimPrefix(path, "/") + "\x00"
	c.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, two devices, name size, checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0} {
		fmt.Fprintf(c, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name), data} {
		c.Write(part)
		c.Write(make([]byte, -c.Len()&3))
	}
}
