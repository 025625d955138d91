// Package cm connects queue pairs by IP address, through the RDMA connection
// manager. The peer may be any program that uses librdmacm.
//
// It is shaped like package net: [Dial], [Listen] and [Listener.Accept] give a
// [Conn], whose queue pair and protection domain are ordinary objects of
// package ibverbs.
//
// The same program runs on RoCE and on iWARP if its dialler sends first and
// every message finds a receive, for which there is [Config.RecvRing].
//
// To post other receives before the peer can send, to exchange private data or
// to turn a peer away, take the handshake in two steps. [Dialer.Resolve], or
// [Listener.Next] and [Request.Open], give a connection whose queue pair takes
// receives, and [Conn.Establish] completes it.
//
// For datagrams, [ListenPacket] gives a [PacketConn], which resolves peers and
// joins multicast groups.
//
// Everything is safe for concurrent use. One goroutine reads and acknowledges
// the events of all connections, for as long as any is open or still telling its
// peer of its end.
package cm
