//go:build !nordma && (!linux || android || !(amd64 || arm64 || ppc64le || riscv64))

package native

import "runtime"

// Unsupported is why this build cannot call C.
const Unsupported = "RDMA needs Linux on amd64, arm64, ppc64le or riscv64, and this is " + runtime.GOOS + "/" + runtime.GOARCH
