// Package plaincgo is the benchmarks' baseline: the data-path verbs bound the
// usual way, with one cgo function each and typed pointers, which cgo checks.
// It is as fast as such a binding gets: requests live in C memory, bad_wr stays
// on the C side, and errno is not read.
//
// It declares the few struct members that the verbs dispatch through, so that
// it builds without rdma-core's headers. The benchmarks' tests prove them right.
package plaincgo
