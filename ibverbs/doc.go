// Package ibverbs is a safe API for RDMA, built around completion queues that
// never miss a notification.
//
// [Open] a device, register memory in a [PD], create a [CQ] and a [QP], and
// [QP.Connect] it to a peer's [Endpoint]; package cm connects by IP address
// instead. Post with [QP.PostSend] and [QP.PostRecv], and collect the outcomes
// with [CQ.Wait]. Arming, polling again and acknowledging events are done for
// you.
//
// Every method is safe for concurrent use, and a zero field in a configuration
// selects its default. Close is idempotent, wakes whoever waits on the object,
// and first closes whatever depends on it. Any later use gives [ErrClosed].
// Nothing is released by the garbage collector, since the device may be using
// it.
//
// Raw methods return the handles of package verbs, which stay the wrapper's to
// destroy. A feature that the library or the device lacks gives an error that
// matches [errors.ErrUnsupported].
package ibverbs
