package rsocket

import (
	"encoding/hex"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tableAddr, ringAddr = 0x1000, 0x2000

func newLocal(order Order, ring uint32) Local {
	return Local{
		Credits: Credits,
		Order:   order, Table: make([]byte, TableSize),
		TableRegion: Region{Addr: tableAddr, Key: 1, Len: TableSize}, Ring: Region{Addr: ringAddr, Key: 2, Len: ring},
	}
}

func TestMessageEncoding(t *testing.T) {
	assert.Equal(t,
		[]Message{0x00000005, 0x80000190, 0xe0000000, 0xe0000001, 0xe0000002},
		[]Message{Data(5), Credit(400), Disconnect, KeepAlive, Shutdown})
	for order, want := range map[Order]string{LittleEndian: "90010080", BigEndian: "80000190"} {
		b := make([]byte, MessageSize)
		Credit(400).Put(b, order)
		assert.Equal(t, want, hex.EncodeToString(b))
		m, err := ParseMessage(b, order)
		require.NoError(t, err)
		assert.Equal(t, Credit(400), m)
		_, err = ParseMessage(b[:3], order)
		assert.ErrorIs(t, err, ErrProtocol)
	}
}

// Each step of sender and receiver happens at a random time, and the counts of
// messages wrap.
func TestBytesArriveInOrder(t *testing.T) {
	for _, size := range []uint32{2, 6, 1 << 10, 0x2468} {
		for _, order := range []Order{LittleEndian, BigEndian} {
			random := rand.New(rand.NewPCG(uint64(size), 1))
			from, to := newLocal(order, size), newLocal(!order, size)
			sender, receiver := NewStream(from, to.Hello()), NewStream(to, from.Hello())
			ring := make([]byte, size)
			var forth, back []Message
			var written, read, messages int
			deliver := func(queue *[]Message, s *Stream) {
				if len(*queue) > 0 {
					if err := s.Handle((*queue)[0]); err != nil {
						t.Fatal(err)
					}
					*queue = (*queue)[1:]
				}
			}
			for step := 0; messages < 70_000; step++ {
				if step > 5_000_000 {
					t.Fatalf("a ring of %d stalled after %d messages", size, messages)
				}
				switch random.IntN(5) {
				case 0:
					if n := min(sender.Out.Room(), 1+random.IntN(8)); n > 0 {
						start := int(sender.Out.Take(n).Addr - ringAddr)
						for i := range n {
							ring[start+i] = byte((written + i) % 251)
						}
						written, messages, forth = written+n, messages+1, append(forth, Data(n))
					}
				case 1:
					deliver(&forth, &receiver)
				case 2:
					offset, n := receiver.In.Unread()
					n = random.IntN(n + 1)
					for _, b := range ring[offset:][:n] {
						if b != byte(read%251) {
							t.Fatalf("byte %d is wrong in a ring of %d", read, size)
						}
						read++
					}
					receiver.In.Consume(n)
				case 3:
					if u, due := receiver.In.NextUpdate(); due {
						if u.Buffer.Len > 0 {
							u.Buffer.Put(from.Table[u.Entry.Addr-tableAddr:], order)
						}
						back = append(back, u.Message)
					}
				case 4:
					deliver(&back, &sender)
				}
			}
			assert.InDelta(t, written, read, float64(size))
		}
	}
}

func TestImpossibleMessages(t *testing.T) {
	tooMany := make([]Message, Credits+1)
	for i := range tooMany {
		tooMany[i] = Data(1)
	}
	for text, messages := range map[string][]Message{
		"0 bytes were announced":        {Data(0)},
		"513 bytes were announced":      {Data(513)},
		"with room for 12":              {Data(500), Data(13)},
		"with room for 0":               {Data(512), Data(1)},
		"536870911 bytes":               {valueMask},
		"without a credit":              tooMany,
		"after the end":                 {Shutdown, Data(1)},
		"credit limit of 385":           {Credit(385)},
		"credit limit of 383":           {Credit(383)},
		"credit limit of 131456":        {Credit(384) | 1<<17},
		"message 0x20000001 is unknown": {0x20000001},
		"message 0xc0000000 is unknown": {0xc0000000},
		"message 0xe0000003 is unknown": {KeepAlive, 0xe0000003},
	} {
		s, last := NewStream(newLocal(LittleEndian, 1024), sample), len(messages)-1
		for _, m := range messages[:last] {
			require.NoError(t, s.Handle(m), text)
		}
		err := s.Handle(messages[last])
		assert.ErrorIs(t, err, ErrProtocol, text)
		assert.ErrorContains(t, err, text)
	}
}

func TestAWriteCannotSpanBuffers(t *testing.T) {
	s := NewStream(newLocal(LittleEndian, 1024), sample)
	_, due := s.In.NextUpdate()
	require.True(t, due)
	assert.ErrorIs(t, s.Handle(Data(513)), ErrProtocol)
}

func TestImpossibleBuffer(t *testing.T) {
	local := newLocal(BigEndian, 1024)
	s := NewStream(local, sample)
	Region{Addr: math.MaxUint64 - 5, Len: 100}.Put(local.Table[RegionSize:], BigEndian)
	assert.ErrorContains(t, s.Handle(Credit(384)), "passes the end of memory")
}

func TestQuirksOfLibrdmacm(t *testing.T) {
	s := NewStream(newLocal(LittleEndian, 1024), sample)
	assert.NoError(t, s.Handle(Credit(384)|1<<16), "a carry in a credit limit")
	assert.NoError(t, s.Handle(Disconnect))
	assert.NoError(t, s.Handle(Credit(0)), "credits after Disconnect")
}

func TestSpareCreditsNeverStallTheStream(t *testing.T) {
	for credits, want := range map[uint16]int{1: 1, 2: 2, 3: 2, 16: 9, 384: 376, math.MaxUint16: math.MaxUint16 - 8} {
		peer := sample
		peer.Credits = credits
		s, sent := NewStream(newLocal(LittleEndian, 1024), peer), 0
		for ; s.Out.Room() > 0; sent++ {
			s.Out.Take(1)
		}
		assert.Equal(t, want, sent, "of %d credits", credits)
	}
}

func TestAHalfWrittenEntryIsNotUsed(t *testing.T) {
	for _, order := range []Order{LittleEndian, BigEndian} {
		peer, local, entry := sample, newLocal(order, 1024), make([]byte, RegionSize)
		peer.Buffer.Len = 0x01020304
		s := NewStream(local, peer)
		s.Out.Take(s.Out.Room())
		peer.Buffer.Put(entry, order)
		for i, b := range entry {
			require.NoError(t, s.Handle(Credit(384)))
			require.Zero(t, s.Out.Room(), "after %d bytes", i)
			local.Table[RegionSize+i] = b
		}
		require.NoError(t, s.Handle(Credit(384)))
		assert.Equal(t, peer.Buffer, s.Out.Take(s.Out.Room()))
	}
}

// The input is a script of what a peer does, and of when this end reads and writes.
func FuzzStream(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x10\x01\x00\x00\x00\x00\x02\x00\x00\x00\x05\x03\x00\x00\x00\x09"))
	f.Add([]byte("\x04\x00\x00\x00\x07\x09\x00\x00\x00\x1c\x00\x80\x00\x01\x80\x03\xff\xff\xff\xff"))
	f.Add([]byte("\x00\xe0\x00\x00\x02\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, script []byte) {
		const size = 64
		local := newLocal(BigEndian, size)
		s, ahead := NewStream(local, sample), size/2
		for ; len(script) > MessageSize; script = script[1+MessageSize:] {
			m, err := ParseMessage(script[1:][:MessageSize], BigEndian)
			require.NoError(t, err)
			switch script[0] % 5 {
			case 0:
				if err := s.Handle(m); err != nil {
					require.ErrorIs(t, err, ErrProtocol)
					return
				}
			case 1:
				if u, due := s.In.NextUpdate(); due && u.Buffer.Len > 0 {
					require.Contains(t, []Region{{ringAddr, 2, size / 2}, {ringAddr + size/2, 2, size / 2}}, u.Buffer)
					require.Contains(t, []uint64{0, RegionSize}, u.Entry.Addr-sample.Table.Addr)
					ahead += size / 2
					require.LessOrEqual(t, ahead, size, "unread bytes were offered again")
				}
			case 2:
				offset, n := s.In.Unread()
				require.True(t, offset >= 0 && n >= 0 && offset+n <= size && n <= ahead, "%d bytes at %d", n, offset)
				n = min(n, int(m&valueMask))
				s.In.Consume(n)
				ahead -= n
			case 3:
				if n := min(s.Out.Room(), int(m&valueMask)); n > 0 {
					target := s.Out.Take(n)
					require.Greater(t, target.Addr+uint64(n), target.Addr)
				}
			case 4:
				m.Put(local.Table[script[0]/5%(TableSize/MessageSize)*MessageSize:], BigEndian)
			}
		}
	})
}
