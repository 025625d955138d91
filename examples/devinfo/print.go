package main

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ffi"
)

func printDevice(out io.Writer, device *verbs.Device) (err error) {
	name, err := verbs.GetDeviceName(device)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	context, err := verbs.OpenDevice(device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, verbs.CloseDevice(context)) }()

	var attr verbs.DeviceAttr
	if err := verbs.QueryDevice(context, &attr); err != nil {
		return err
	}
	fmt.Fprintf(out, "%s: GUID %016x, firmware %q\n", name, attr.NodeGUID.Host(), ffi.ArrayString(attr.FWVer[:]))
	for i := range attr.PhysPortCnt {
		if err := printPort(out, context, i+1); err != nil {
			return err
		}
	}
	return nil
}

func printPort(out io.Writer, context *verbs.Context, port uint8) error {
	var attr verbs.PortAttr
	if err := verbs.QueryPort(context, port, &attr); err != nil {
		return err
	}
	fmt.Fprintf(out, "  port %d: %s, %s, MTU %s, LID %d\n", port, short(attr.State, "IBV_PORT_"),
		short(attr.LinkLayer, "IBV_LINK_LAYER_"), short(attr.ActiveMTU, "IBV_MTU_"), attr.LID)
	for index := range attr.GIDTblLen {
		if err := printGID(out, context, port, index); err != nil {
			return err
		}
	}
	return nil
}

func printGID(out io.Writer, context *verbs.Context, port uint8, index int32) error {
	var entry verbs.GIDEntry
	if err := verbs.QueryGID(context, port, index, &entry.GID); err != nil {
		return err
	}
	address := netip.AddrFrom16(entry.GID.Raw())
	if address.IsUnspecified() { // an empty slot
		return nil
	}
	switch err := verbs.QueryGIDEx(context, uint32(port), uint32(index), &entry, 0); {
	case err == nil:
		fmt.Fprintf(out, "    GID %d: %v (%s)\n", index, address.Unmap(), short(entry.GIDType, "IBV_GID_TYPE_"))
	case errors.Is(err, errors.ErrUnsupported): // an old libibverbs cannot tell the type
		fmt.Fprintf(out, "    GID %d: %v\n", index, address.Unmap())
	default:
		return err
	}
	return nil
}

// short is a constant's name without its prefix.
func short(constant fmt.Stringer, prefix string) string {
	return strings.TrimPrefix(constant.String(), prefix)
}
