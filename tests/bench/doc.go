// Package bench measures the CPU cost of posting and polling on the real
// libmlx5, over an emulated adapter whose work is not timed.
//
// Benchmarks are named like BenchmarkCalls/cq=classic/batch=16/impl=native.
// docs/benchmarks.md explains each name. To get its table:
//
//	go run ./tests/bench/benchtable
//
// With -device they run on that adapter instead, over a QP connected to itself:
//
//	go run ./tests/bench/benchtable -device mlx5_0 -gid 3
package bench
