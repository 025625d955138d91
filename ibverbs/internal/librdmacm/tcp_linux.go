package librdmacm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/genverbs/verbs/ext/rdmacm"
	"github.com/genverbs/verbs/ibverbs/internal/driver"
)

// This file deals with the kernel's TCP socket under an iWARP connection.

// uninterrupted runs f with signals blocked. After one, the kernel would start
// siw's TCP connection again, while its first try still has the port.
func uninterrupted(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i]--
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before); err != nil {
		return err
	}
	return errors.Join(f(), unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}

// diagRequest is struct inet_diag_req_v2, after its netlink header.
type diagRequest struct {
	header                          unix.NlMsghdr
	family, protocol, extensions, _ uint8
	states                          uint32
	localPort, remotePort           [2]byte
	local, remote                   [16]byte
	link                            uint32
	cookie                          [2]uint32
}

const (
	diagInfo                  = 2     // INET_DIAG_INFO, whose attribute is struct tcp_info
	diagReplySize             = 72    // of struct inet_diag_msg, which the attributes follow
	diagState, diagWriteQueue = 1, 60 // the offsets of its idiag_state and idiag_wqueue
	noCookie                  = ^uint32(0)
)

// tcpTraffic returns a reader of a connection's socket.
func tcpTraffic(local, remote netip.AddrPort) (func() (driver.Traffic, error), error) {
	r := diagRequest{family: unix.AF_INET6, protocol: unix.IPPROTO_TCP, extensions: 1 << (diagInfo - 1), cookie: [2]uint32{noCookie, noCookie}}
	if local.Addr().Is4() {
		r.family = unix.AF_INET
	}
	r.header = unix.NlMsghdr{Len: uint32(unsafe.Sizeof(r)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(r.localPort[:], local.Port())
	binary.BigEndian.PutUint16(r.remotePort[:], remote.Port())
	copy(r.local[:], local.Addr().AsSlice())
	copy(r.remote[:], remote.Addr().AsSlice())
	r.link = uint32(linkOf(local.Addr()).Index) // a wildcard listener's sockets are tied to it

	// A list of the sockets in no state fails only if the kernel cannot list any.
	none := r
	none.header.Flags |= unix.NLM_F_DUMP
	if _, err := none.send(); err != nil {
		return nil, fmt.Errorf("ask the kernel about TCP sockets (is the tcp_diag module loaded?): %w", err)
	}
	return r.traffic, nil
}

func (r *diagRequest) traffic() (driver.Traffic, error) {
	reply, err := r.send()
	if err != nil {
		return driver.Traffic{}, err
	}
	// For a connection that has gone, the kernel finds its listener.
	if len(reply) < diagReplySize || reply[diagState] == unix.BPF_TCP_LISTEN {
		return driver.Traffic{}, unix.ENOTCONN
	}
	for rest := reply[diagReplySize:]; len(rest) >= unix.SizeofNlAttr; {
		size, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
		if size < unix.SizeofNlAttr || size > len(rest) {
			break
		}
		if kind == diagInfo {
			var info unix.TCPInfo
			copy(unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info)), rest[unix.SizeofNlAttr:size])
			return driver.Traffic{
				Heard: info.Bytes_acked + info.Bytes_received, Unacknowledged: int(binary.NativeEndian.Uint32(reply[diagWriteQueue:])),
			}, nil
		}
		rest = rest[min((size+3)&^3, len(rest)):]
	}
	return driver.Traffic{}, unix.ENOTCONN
}

// send returns the body of the kernel's first message in reply.
func (r *diagRequest) send() ([]byte, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	if _, err := unix.Write(fd, unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r))); err != nil {
		return nil, err
	}
	buffer := make([]byte, 4096)
	n, err := unix.Read(fd, buffer)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(buffer[:n])
	if err != nil || len(messages) == 0 || len(messages[0].Data) < 4 {
		return nil, errors.Join(unix.EBADMSG, err)
	}
	first := messages[0]
	// The other types have a negative errno, or 0.
	if code := int32(binary.NativeEndian.Uint32(first.Data)); first.Header.Type != unix.SOCK_DIAG_BY_FAMILY && code != 0 {
		return nil, unix.Errno(-code)
	}
	return first.Data, nil
}

// tcpHolds reports whether a TCP socket has the address, even one that is closing.
func tcpHolds(address netip.AddrPort) bool {
	sockaddr, length, err := rdmacm.NewSockaddr(address)
	if sockaddr == nil || err != nil {
		return false
	}
	fd, err := unix.Socket(int(sockaddr.SAFamily), unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(sockaddr)), uintptr(length))
	return errno == unix.EADDRINUSE
}
