//go:build linux && !nordma && !cgo && (ppc64le || riscv64)

package native

import "runtime"

// Unsupported is why this build cannot call C.
const Unsupported = "RDMA on linux/" + runtime.GOARCH + " needs a program built with CGO_ENABLED=1"
