// Package devices stands for another project that tests under rxevm.
package devices

import "path/filepath"

func list() ([]string, error) { return filepath.Glob("/dev/infiniband/uverbs*") }
