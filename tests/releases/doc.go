// Package releases generates from other rdma-core releases than the pin, with
// the same rules, and holds the results to gcc.
package releases
