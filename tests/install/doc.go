// Package install tests the module as others get it: from a git repository and
// from a module proxy, both of which are local directories here.
package install
