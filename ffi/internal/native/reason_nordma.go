//go:build nordma

package native

// Unsupported is why this build cannot call C.
const Unsupported = "this program was built with the nordma tag"
