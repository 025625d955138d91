// Devinfo lists the RDMA devices, their ports and their GIDs, using package
// verbs alone. If there is no library or no device, it says what to do and
// exits with status 1.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

const (
	installLibrary = "Install rdma-core (Debian: apt install libibverbs1 ibverbs-providers), " +
		"or name its lib directory in LD_LIBRARY_PATH."
	addDevice = "Load the adapter's driver and install its provider (Debian: ibverbs-providers). " +
		"In a container, pass /dev/infiniband in.\n" +
		"With no adapter, add a software device (rdma link add rxe0 type rxe netdev eth0), or run under rxevm."
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "usage: devinfo")
		os.Exit(2)
	}
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "devinfo:", err)
		os.Exit(1)
	}
}

func run(out io.Writer) (err error) {
	devices, err := verbs.GetDeviceList()
	if err != nil {
		return explain(err)
	}
	defer func() { err = errors.Join(err, verbs.FreeDeviceList(devices)) }()
	if len(devices) == 0 {
		return fmt.Errorf("no RDMA device\n%s", addDevice)
	}
	for _, device := range devices {
		// One broken device should not hide the others.
		err = errors.Join(err, printDevice(out, device))
	}
	return err
}

// explain adds the remedy to a failure to list devices.
func explain(err error) error {
	var missing *ffi.UnsupportedError
	switch {
	case runtime.GOOS != "linux":
		return fmt.Errorf("no RDMA library: %w\nRun this on Linux.", err) //nolint:staticcheck // the remedy is a sentence
	case errors.As(err, &missing):
		return fmt.Errorf("no RDMA library: %w\n%s", err, installLibrary)
	case errors.Is(err, syscall.ENOSYS):
		return fmt.Errorf("no RDMA device: the kernel has not loaded ib_uverbs (%w)\n%s", err, addDevice)
	}
	return err
}
