// Package gen generates Go bindings from rdma-core's headers, and from headers
// like them. It is the library behind the genverbs command.
//
// [Load] parses headers under a set of [Rules] and returns a [model.Model].
// A program may inspect or adjust that, and [Emit] turns it into [Files].
// No C compiler or host header takes part, so the output is the same anywhere.
package gen
