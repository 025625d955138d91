package ibverbs

import (
	"sync/atomic"

	"github.com/genverbs/verbs"
	"github.com/genverbs/verbs/ibverbs/internal/queue"
)

// MR is a memory region: memory that the device may use.
type MR struct {
	pd     *PD
	closed atomic.Bool
	addr   uint64
	lkey   uint32
	access Access

	rkey   uint32
	length int
	bytes  []byte // nil for a dmabuf and an adopted region
	huge   bool
	// private marks a ring's region, whose memory stays for as long as anything has it.
	private bool
	loans   []queue.Loan // of a pool's buffers
	raw     *verbs.MR
	sink    *readSink // nil if reads can use lkey
	node    node
}

// Bytes returns the region's memory, or nil for a dmabuf and an adopted region.
func (mr *MR) Bytes() []byte { return mr.bytes }

// Len returns the region's size in bytes.
func (mr *MR) Len() int { return mr.length }

// HugePages reports whether the memory came from the host's reserved huge pages.
func (mr *MR) HugePages() bool { return mr.huge }

// Buffer returns the whole region, for a request.
func (mr *MR) Buffer() Buffer {
	if mr == nil {
		return Buffer{mr: noRegion}
	}
	return Buffer{mr: mr, length: mr.length}
}

// noRegion stands for a nil *MR, so that a request can refuse it by name.
var noRegion = new(MR)

// Slice is [Buffer.Slice] on the whole region.
func (mr *MR) Slice(from, to int) Buffer { return mr.Buffer().Slice(from, to) }

// Remote returns what a peer needs to reach the whole region.
func (mr *MR) Remote() Remote { return mr.Buffer().Remote() }

// Close deregisters the region and closes the windows that were last bound to
// it. Requests that still use it fail, and the device then leaves the memory
// alone. On a device that would not, their QPs fail first. Memory from
// [PD.Alloc] is freed with the last region that covers it, and then reads as zeros.
func (mr *MR) Close() error { return closeObject(mr) }

// Raw returns the region's handle, or nil after Close.
func (mr *MR) Raw() *verbs.MR { return handle(mr, func() *verbs.MR { return mr.raw }) }
