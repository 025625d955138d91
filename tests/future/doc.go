// Package future tests that the generator follows rdma-core from one release to
// the next, with no change to it or to its rules.
package future
