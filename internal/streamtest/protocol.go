package streamtest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/genverbs/verbs/ibverbs/cm"
	"github.com/genverbs/verbs/ibverbs/rdmanet"
)

func byteOrders(w World) {
	listener := w.Listen(rdmanet.ListenConfig{})
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		p, conn := w.dialPeer(listener, order)
		require.Equal(w, order, p.theirOrder())
		p.exchange(conn)

		p, conn, err := w.answer(order, (*peer).hello)
		w.Adopt(conn, err)
		p.expect(creditMessage | uint32(p.theirs.Credits))
		p.exchange(conn)
	}
}

// exchange uses an entry of the table in each direction.
func (p *peer) exchange(conn *rdmanet.Conn) {
	second := p.theirs.Buffer
	second.Addr += uint64(second.Len)
	require.Equal(p, p.encode(p.order, second), p.memory.Bytes()[tableAt+16:][:16])
	require.NoError(p, p.send(5, []byte("hello"), p.theirs.Buffer))

	require.NoError(p, p.offer(p.region(buffersAt+peerBuffer, peerBuffer)))
	require.NoError(p, SendAll(conn, []byte("in two parts"))())
	p.expect(peerBuffer)
	p.expect(4)
	p.expect(shutdownMessage)
	require.Equal(p, "in two parts", string(p.memory.Bytes()[buffersAt:][:12]))

	require.NoError(p, p.send(shutdownMessage, nil, region{}))
	p.ExpectAll(conn, []byte("hello"))
	require.NoError(p, p.link.Close())
}

func badRequest(w World) {
	listener := w.Listen(rdmanet.ListenConfig{Backlog: 1})
	for _, data := range [][]byte{nil, []byte("GET / HTTP/1.1"), {1}, bytes.Repeat([]byte{0xff}, 56)} {
		rejection, ok := errors.AsType[*cm.RejectError](w.resolve(listener).Establish(w.Client, data))
		require.True(w, ok)
		require.Contains(w, string(rejection.Reason), rdmanet.ErrProtocol.Error())
	}
	w.Say(w.Dial(rdmanet.Dialer{}, listener.Addr().String()), w.Accept(listener), "the listener goes on")
}

func badReply(w World) {
	p, _, err := w.answer(binary.LittleEndian, func(p *peer) []byte { return append([]byte{2}, p.hello()[1:]...) })
	w.ExpectError(err, "dial", rdmanet.ErrProtocol)
	require.ErrorContains(w, err, "version 2")
	p.awaitHangUp()
}

func badMessages(w World) {
	listener := w.Listen(rdmanet.ListenConfig{})
	client, server := w.Dial(rdmanet.Dialer{}, listener.Addr().String()), w.Accept(listener)
	for text, message := range map[string]uint32{
		"536870911 bytes were announced": 1<<29 - 1,
		"credit limit of 1000":           creditMessage | 1000,
		"0xa0000000 is unknown":          5 << 29,
	} {
		p, conn := w.dialPeer(listener, binary.LittleEndian)
		require.NoError(w, p.send(4, []byte("good"), p.theirs.Buffer))
		_ = p.send(message, nil, region{}) // the hang-up may overtake its completion
		p.awaitHangUp()
		w.Expect(conn, []byte("good"))
		err := ReadError(conn)
		w.ExpectError(err, "read", rdmanet.ErrProtocol)
		require.ErrorContains(w, err, text)
		w.ExpectError(WriteUntilError(conn), "write", rdmanet.ErrProtocol)
	}
	w.Say(client, server, "other connections go on")
}

func badBuffer(w World) {
	listener := w.Listen(rdmanet.ListenConfig{})
	p, conn := w.dialPeer(listener, binary.LittleEndian)
	_ = p.offer(region{Addr: math.MaxUint64 - 3, Len: peerBuffer}) // the hang-up may overtake its completion
	w.ExpectError(ReadError(conn), "read", rdmanet.ErrProtocol)

	// Only the peer's device can tell that this one is not there.
	p, conn = w.dialPeer(listener, binary.LittleEndian)
	require.NoError(w, p.offer(p.region(peerMemory, 1<<20)))
	w.brokenByDevice(WriteUntilError(conn))
}

// brokenByDevice checks the error after a device has refused an access. Not every
// device says why.
func (w World) brokenByDevice(err error) {
	w.Helper()
	require.True(w, errors.Is(err, rdmanet.ErrProtocol) || errors.Is(err, syscall.ECONNRESET), "%v", err)
}

func writeOutsideTheBuffer(w World) {
	listener := w.Listen(rdmanet.ListenConfig{})
	other, otherConn := w.dialPeer(listener, binary.LittleEndian)
	require.NoError(w, other.send(4, []byte("mine"), other.theirs.Buffer))
	for _, target := range []func(hello) region{
		func(h hello) region { return region{h.Buffer.Addr + defaultBuffer - 2, h.Buffer.Key, 4} },
		func(h hello) region { return region{h.Table.Addr + 32, h.Table.Key, 4} },
		func(hello) region { return other.theirs.Buffer },
	} {
		p, conn := w.dialPeer(listener, binary.LittleEndian)
		_ = p.send(4, []byte("evil"), target(p.theirs)) // iWARP completes it before it is refused
		w.brokenByDevice(ReadError(conn))
	}
	w.Expect(otherConn, []byte("mine"))
	require.NoError(w, other.link.Close())
}

func brokenConnection(w World) {
	p, conn := w.dialPeer(w.Listen(rdmanet.ListenConfig{}), binary.LittleEndian)
	require.NoError(w, p.send(4, []byte("last"), p.theirs.Buffer))
	writing := Go(func() error { return WriteUntilError(conn) })
	p.expect(peerBuffer)
	iwarp := p.iwarp()
	require.NoError(w, p.link.Close())

	w.ExpectError(writing(), "write", syscall.ECONNRESET)
	var got bytes.Buffer
	_, err := io.Copy(&got, conn)
	w.ExpectError(err, "read", syscall.ECONNRESET)
	require.Equal(w, "last", got.String())
	if err := conn.Close(); iwarp {
		w.ExpectError(err, "close", rdmanet.ErrUnacknowledged, syscall.ECONNRESET) // nothing says that the data arrived
	} else {
		require.NoError(w, err)
	}
}
