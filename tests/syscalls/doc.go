// Package syscalls has benchmarks that count the system calls of a whole
// process, the Go runtime's included. They count with a tracepoint, which needs
// root and tracefs: a tracer would slow the program, and so change the count.
//
//	go test -exec rxevm -run - -bench 'SetUp|Stream' -benchtime 1000x ./tests/syscalls
//	go test -exec "rxevm $PWD/bin/emulate" -run - -bench Wakeup -benchtime 2000x ./tests/syscalls
package syscalls
