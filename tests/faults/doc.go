// Package faults tests package ibverbs on the fake libibverbs: what Soft-RoCE
// cannot produce, or not at an exact moment.
package faults
