// Package ibverbstest is an RDMA device in memory, for testing code that uses
// packages ibverbs and cm. It needs no adapter, library, C compiler or root,
// and works under the race detector and in a testing/synctest bubble.
//
// After [Install], code that calls ibverbs.Open, cm.Listen and cm.Dial gets
// the device, at 192.0.2.1:
//
//	func TestServer(t *testing.T) {
//		ibverbstest.Install(t)
//		listener, err := cm.Listen(t.Context(), "192.0.2.1:7471")
//		...
//	}
//
// [NewHosts] changes nothing global, which suits parallel tests. A program
// without a test uses [NewNetwork]. The device is never a fallback: only these
// calls bring it in.
//
// It checks keys, bounds, access rights, queue depths and states as an adapter
// does. A [Host] has methods that cause faults, and [Provider] makes it act
// like a particular provider. Without [Latency], a request that can be carried
// out is complete when its post returns. It has no C handles, so Raw methods
// return nil.
package ibverbstest
