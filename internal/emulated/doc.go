// Package emulated runs a real provider of rdma-core, such as libmlx5, on an
// adapter that is emulated inside the process. It shows what the library does,
// not what an adapter does.
//
// A preloaded C library stands in for the kernel (csrc/kernel) and for the
// adapter (one folder beside it for each). Preloading takes a new process, and
// there are three ways to start one:
//
//   - [Run], for one test
//   - [Main], for a test binary
//   - the command in ./emulate, for any program and for go test -exec
//
// The process sees one device, with one port whose addresses are fe80::1 and, on
// RoCE, 192.0.2.1, until a test calls [SetPorts] or [SetDevices]. It may be opened
// many times, and all its QPs are on one fabric.
// There is no connection manager, and no traffic between processes. Registered
// memory is not pinned, so unmapping it while a request uses it is a crash.
//
// The adapter works on a thread of its own until a test calls [ByHand]. Whatever
// it does not understand is reported, and fails the run.
package emulated
