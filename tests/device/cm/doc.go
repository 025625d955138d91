// Package cm tests ibverbs/cm and the examples built on it, on Soft-RoCE. The
// tests take the VM's link down and delete its device, so none runs in parallel.
package cm
