// Package syscalls has benchmarks that count the system calls of a whole
// process, the Go runtime's included. They count with a tracepoint, which needs
// root and tracefs: a tracer would slow the program, and so change the count.
package syscalls
