// Package safe tests package ibverbs on Soft-RoCE.
package safe
