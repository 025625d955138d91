// Package pingpong runs examples/pingpong against rdma-core's ibv_rc_pingpong
// on Soft-RoCE.
package pingpong
