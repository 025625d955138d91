// Package bench measures what it costs to reach a provider from Go.
//
// Benchmarks are named like BenchmarkPoll/impl=direct/batch=16. One operation
// is one batch, and impl is
//
//	c       the whole loop in C, with rdma-core's inline verbs
//	cgo     a plain cgo binding (absent when cgo is off)
//	raw     package verbs
//	direct  package verbs' Direct forms
//	safe    package ibverbs, posting a prepared chain
//
// and "unprepared" is ibverbs checking and translating its requests each time.
//
// They run on the software provider in testdata/provider, which gcc builds
// against the pinned headers when the first one starts. To get one table:
//
//	go run ./tests/bench/benchtable
//
// With -device, BenchmarkWrite runs on that adapter instead, over a queue pair
// connected to itself. The others need queues that never fill or drain.
//
//	go run ./tests/bench/benchtable -device mlx5_0 -gid 3
package bench
