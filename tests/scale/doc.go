// Package scale measures the generator's time and memory, on rdma-core and on
// made-up headers of two sizes.
package scale
