// Package translation tests the generator on C that rdma-core's headers do not
// have yet, and on every kind of rule, by running what it generates.
package translation
