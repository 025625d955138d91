// Package queue has the work queues and completion queues of package ibverbs,
// and with them the rule that every accepted request ends exactly once.
//
// A request is accepted when it enters its queue's ledger, and ends when it
// leaves. The device knows it by a token that names the queue and the entry, so
// a completion ends that entry or is stale. The end goes to the entry's [Sink],
// or else to the CQ's backlog, for whoever polls next. A request keeps its place
// in the queue until then, and a [CQ] reserves room for all the places of its queues.
//
// The locks, in order: a QP's send queue, then its receive queue, or an SRQ's
// queue; its CQs, the older first; [Shared]'s own. A queue's lock is the poster's
// and a CQ's is the poller's. An ordered ledger has one writer at each end, so a
// post that finds room does not wait for a poll.
//
// A queue is exposed once the user has its raw handle, and so can post and poll
// unseen. It then records only the requests that the device alone would not end
// rightly, and posts the others under their own IDs. Its calls are also
// scheduler-aware: a user can keep a provider's spinlock while parked, and a
// direct call that spun on it would deadlock with the garbage collector.
package queue
