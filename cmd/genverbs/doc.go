// Genverbs generates Go bindings from rdma-core's headers, and from headers
// like them.
//
//	genverbs init HEADER...
//	                      write the first rules for an installed library
//	genverbs generate     write the bindings
//	genverbs check        fail if the written bindings are stale
//	genverbs verify       compare the bindings with a C compiler's layouts
//	genverbs model        print the declarations as JSON
//	genverbs diff OLD NEW list what changed between two releases
//	genverbs update VERSION
//	                      move the pin, regenerate and list what changed
//	genverbs devx HEADER  write accessors for the firmware structs of an mlx5_ifc.h
//
// `genverbs help COMMAND` lists a command's flags. The exit status is 0 for
// success, 1 when check, verify or diff finds a fault, and 2 for any other failure.
package main
