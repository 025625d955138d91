// Package libraries tests the generator on Debian's builds of the libraries that
// RDMA programs use beside rdma-core, starting from genverbs init.
package libraries
