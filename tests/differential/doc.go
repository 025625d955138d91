// Package differential calls every bound function from C and from Go against a
// recording fake, and compares all that the two calls do.
package differential
