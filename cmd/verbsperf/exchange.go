package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs"
)

// version is the protocol that is claimed. Later perftests fall back to it.
const version = "6.06"

// Versions before the oldest differ on the wire. Those past the newest that was read, 6.29, have to speak to it.
const oldestVersion, nextMajorVersion = 5.70, 7

var errOtherFlags = errors.New("both ends need the same test and flags")

// exchange speaks perftest's protocol, in which every item goes both ways and the client writes first.
type exchange struct {
	control
	*options
	// withGID selects the longer form of the keys on TCP.
	withGID bool
}

func (e *exchange) swap(ctx context.Context, what string, ours []byte) ([]byte, error) {
	theirs := make([]byte, len(ours))
	var err error
	if e.isClient() {
		if err = e.write(ctx, ours); err == nil {
			err = e.read(ctx, theirs)
		}
	} else if err = e.read(ctx, theirs); err == nil {
		err = e.write(ctx, ours)
	}
	if err != nil {
		return nil, fmt.Errorf("exchange %s with the peer: %w", what, err)
	}
	return theirs, nil
}

// greet returns the name and version of the peer's program.
func (e *exchange) greet(ctx context.Context) (string, error) {
	// perftest reads no further than the version's NUL, so another verbsperf can check its flags there.
	ours := binary.BigEndian.AppendUint32([]byte(version+"\x00verbs\x00\x00"), crc32.ChecksumIEEE([]byte(e.shared())))
	theirs, err := e.swap(ctx, "versions", ours)
	if err != nil {
		return "", err
	}
	text, _, _ := bytes.Cut(theirs, []byte{0})
	switch number, err := strconv.ParseFloat(string(text), 64); {
	case err != nil:
		return "", fmt.Errorf("the peer is not perftest or verbsperf: it began with %q", theirs)
	case !(number >= oldestVersion && number < nextMajorVersion):
		return "", fmt.Errorf("the peer's perftest has version %q, and %.2f to 6.x are served", text, oldestVersion)
	case !bytes.HasPrefix(theirs, ours[:len(ours)-4]):
		return "perftest " + string(text), nil
	case !bytes.Equal(theirs, ours):
		return "", fmt.Errorf("the peer differs in its test or in -s, -a, -n, -D, -q, -r or --report_gbits: %w", errOtherFlags)
	}
	return "verbsperf", nil
}

// larger agrees on the larger of two sizes.
func (e *exchange) larger(ctx context.Context, what string, ours uint32) (int, error) {
	theirs, err := e.swap(ctx, what, binary.BigEndian.AppendUint32(nil, ours))
	if err != nil {
		return 0, err
	}
	size := max(ours, binary.BigEndian.Uint32(theirs))
	if size > 1<<30 {
		return 0, fmt.Errorf("the peer gave %d for its %s", size, what)
	}
	return int(size), nil
}

func (e *exchange) smallerMTU(ctx context.Context, ours verbs.MTU) (verbs.MTU, error) {
	theirs, err := e.swap(ctx, "MTUs", []byte{'0' + byte(ours), 0})
	if err != nil {
		return 0, err
	}
	mtu := verbs.MTU(theirs[0] - '0')
	if mtu < verbs.IBV_MTU_256 || mtu > verbs.IBV_MTU_4096 {
		return 0, fmt.Errorf("the peer gave %q for its MTU", theirs)
	}
	return min(ours, mtu), nil
}

// keys is how to reach a QP and its memory. Swapping them also keeps the ends in step.
type keys struct {
	ibverbs.Endpoint
	target ibverbs.Remote // its length is not sent
}

// packedKeys is the form that the connection manager's connection carries.
// perftest 6.29 has eight more bytes after Addr, and uses nothing from there on.
type packedKeys struct {
	LID, Reads, QPN, PSN, Key, _ uint32
	Addr                         uint64
	_                            [24]byte
}

func (e *exchange) swapKeys(ctx context.Context, ours keys) (keys, error) {
	if !e.useCM {
		theirs, err := e.swap(ctx, "keys", ours.text(e.withGID))
		if err != nil {
			return keys{}, err
		}
		return parseKeys(theirs, e.withGID)
	}
	p := packedKeys{
		LID: uint32(ours.LID), Reads: uint32(ours.MaxReads), QPN: ours.QPN, PSN: ours.PSN, Key: ours.target.Key, Addr: ours.target.Addr,
	}
	message, err := binary.Append(nil, binary.BigEndian, p)
	if err == nil {
		message, err = e.swap(ctx, "keys", message)
	}
	if err == nil {
		_, err = binary.Decode(message, binary.BigEndian, &p)
	}
	return keys{target: ibverbs.Remote{Addr: p.Addr, Key: p.Key}}, err
}

func (k keys) text(withGID bool) []byte {
	text := fmt.Appendf(nil, "%04x:%04x:%06x:%06x:%08x:%016x:", k.LID, k.MaxReads, k.QPN, k.PSN, k.target.Key, k.target.Addr)
	if !withGID {
		return append(text, "00000000\x00"...) // the number of an SRQ
	}
	for _, b := range k.GID.As16() {
		text = fmt.Appendf(text, "%02x:", b)
	}
	return append(text, "00000000:\x00"...)
}

func parseKeys(text []byte, withGID bool) (keys, error) {
	const beforeGID = 6
	want := beforeGID + 1
	if withGID {
		want += 16
	}
	body, terminated := strings.CutSuffix(string(text), "\x00")
	var n []uint64
	for field := range strings.SplitSeq(strings.TrimSuffix(body, ":"), ":") {
		value, err := strconv.ParseUint(field, 16, 64)
		n, terminated = append(n, value), terminated && err == nil
	}
	if !terminated || len(n) != want {
		return keys{}, fmt.Errorf("the peer sent %q for its keys: %w, -x too", text, errOtherFlags)
	}
	k := keys{
		ibverbs.Endpoint{LID: uint16(n[0]), MaxReads: uint8(min(n[1], math.MaxUint8)), QPN: uint32(n[2]), PSN: uint32(n[3])},
		ibverbs.Remote{Key: uint32(n[4]), Addr: n[5]},
	}
	if withGID {
		var gid [16]byte
		for i := range gid {
			gid[i] = byte(n[beforeGID+i])
		}
		k.GID = netip.AddrFrom16(gid).Unmap()
	}
	return k, nil
}

// swapResults gives the client's result to the server, in the units that it prints.
func (e *exchange) swapResults(ctx context.Context, ours bandwidth) (bandwidth, error) {
	unit := e.bandwidthUnit()
	words := []uint64{
		uint64(ours.Bytes), uint64(ours.Iterations),
		math.Float64bits(ours.Peak / unit), math.Float64bits(ours.Average / unit), math.Float64bits(ours.Rate / 1e6),
	}
	for i, word := range words {
		theirs, err := e.swap(ctx, "results", binary.BigEndian.AppendUint64(nil, word))
		if err != nil {
			return bandwidth{}, err
		}
		words[i] = binary.BigEndian.Uint64(theirs)
	}
	return bandwidth{
		int(words[0]), int(words[1]),
		math.Float64frombits(words[2]) * unit, math.Float64frombits(words[3]) * unit, math.Float64frombits(words[4]) * 1e6,
	}, nil
}
