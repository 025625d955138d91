// Package quirks is the one table of how providers differ.
package quirks

// Verbs is a set of data-path verbs.
type Verbs uint8

// The data-path verbs.
const (
	Poll Verbs = 1 << iota
	Arm
	Send
	Recv

	All = Poll | Arm | Send | Recv
)

// Features is a set of things that a device may lack without saying so in its attributes.
type Features uint32

// The features.
const (
	RC Features = 1 << iota
	UC
	UD
	Read
	Write
	SendImm
	WriteImm
	SendInvalidate
	Inline
	SolicitedOnly
	Flush
	Timestamps
	RNRRetry
	Channels
	ReplyAH
	Windows
)

// Quirks is one provider's row of the table.
type Quirks struct {
	// Provider is rdma-core's name for it, or "" if it is unknown.
	Provider string
	// Release is the major release of the loaded libibverbs, or 0 if unknown.
	Release int

	// NoSyscall has the verbs that stay in user space.
	NoSyscall Verbs
	// Lacks has what the provider refuses, or accepts and gets wrong.
	Lacks Features
	// LacksOnIWARP has what it lacks besides, on an adapter that is set to iWARP.
	LacksOnIWARP Features
	// Unreported has what this adapter is without, by the provider's own query. No row sets it.
	Unreported Features
	// HasSRD means that the device has scalable reliable datagrams.
	HasSRD bool
	// HasDC means that the device has the dynamically connected transport.
	HasDC bool

	// ExactDepth: a queue takes as many requests as it reports, and frees a
	// place only when a completion is polled.
	ExactDepth bool

	// PostLocksCQ: a post can take its CQ's spinlock.
	PostLocksCQ bool
	// RefusesPostsAfterFailure: a post on a failed QP gives EINVAL or EIO, or is lost.
	RefusesPostsAfterFailure bool
	// FlushNeedsModifyQP: a request posted on a failed QP stays there until the QP
	// is moved to the error state once more.
	FlushNeedsModifyQP bool
	// DropsUnsignaledFlushes: an unsignalled send is flushed without a completion.
	DropsUnsignaledFlushes bool
	// DropsCompletionsOnReset: resetting or destroying a QP removes its
	// completions from the CQ.
	DropsCompletionsOnReset bool
	// NoQPErrorEvent: a QP may enter the error state with no asynchronous event.
	NoQPErrorEvent bool
	// FailuresAreUnsolicited: a failed completion may not raise the event of a
	// CQ that is armed for solicited ones.
	FailuresAreUnsolicited bool
	// LeaksSRQReceive: a QP that fails in the middle of a message may never
	// complete the receive that it took from its SRQ.
	LeaksSRQReceive bool
	// StallsWithoutLink: an RC QP whose link goes down may neither fail nor retry.
	StallsWithoutLink bool
	// MisreportsQPState: ibv_query_qp may report IBV_QPS_RESET in any state.
	MisreportsQPState bool
	// FixedCQSize: a CQ cannot be resized, or not safely.
	FixedCQSize bool
	// HalfCQ: only half of the entries that a CQ reports can be in use at once.
	HalfCQ bool
	// OutlivesReset: a transfer in progress goes on through the error state, a
	// reset and the deregistration of its region. Only destroying the QP ends it.
	// Of a peer's write, one segment can land after the deregistration.
	OutlivesReset bool
	// WritesAfterError: a packet of the peer's may still land after the move to the error state, until a reset.
	WritesAfterError bool
	// ResetIsFinal: a QP that has been used and then reset refuses to start again.
	ResetIsFinal bool
	// SignalsEverySend: an unsignalled send is refused.
	SignalsEverySend bool
	// NeedsRecvSGE: a receive or a read with no scatter entry is refused, or uses a stale one.
	NeedsRecvSGE bool
	// ReadNeedsRemoteWrite: on iWARP, the region that a read fills must allow remote writes.
	ReadNeedsRemoteWrite bool
	// ReadsUnsignaledLate: an unsignalled request of [ZeroCopyFrom] bytes or more
	// may still be reading its buffer when a later one completes.
	ReadsUnsignaledLate bool
	// CopiesSmallReceives: poll copies a small message to its scatter entry's
	// address, as if that were the process's own memory, and cannot be told not to.
	CopiesSmallReceives bool
	// ScattersToCQE: poll does that for the receives and reads of an RC or UC QP,
	// unless the QP was created without. No verb tells which a QP is.
	ScattersToCQE bool
	// PollsDestroyedQP: poll fails or crashes on a completion whose QP was destroyed.
	PollsDestroyedQP bool
	// UnsafeReset: polling a completion after its QP was reset corrupts the
	// library's memory. After destroying the QP, poll takes it and fails.
	UnsafeReset bool
	// QueuesWithoutBadWR: a post that fails and blames no request has queued them all.
	QueuesWithoutBadWR bool
	// OvertakesReads: a send or a write may complete before an older read does.
	OvertakesReads bool
	// MislabelsInvalidation: completions carry the kernel's flag for an
	// invalidated key, which is the bit of IBV_WC_IP_CSUM_OK.
	MislabelsInvalidation bool
	// FaultyExtendedPoll: extended polling may repeat or lose entries.
	FaultyExtendedPoll bool
}

// ZeroCopyFrom is the smallest page size, from which siw sends by reference.
const ZeroCopyFrom = 4096

// FlushRelease is the first release whose extended QP has a slot for flush.
const FlushRelease = 45

// Of returns the quirks of a provider in a release of rdma-core. One that is
// not in the table gets the value of each quirk that is safe on any device.
func Of(provider string, release int) Quirks {
	h, known := table[provider]
	if !known {
		h = unknown
	}
	h.Provider, h.Release = provider, release
	// rxe's extended polling had an index bug until 55 and a double unlock until 59.
	h.FaultyExtendedPoll = h.FaultyExtendedPoll && release < 59
	if release != 0 && release < FlushRelease {
		h.Lacks |= Flush
	}
	return h
}
