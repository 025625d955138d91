// Package downstream tests the examples that are no part of this module: a
// binding in a module of its own, and an emitter for another language.
package downstream
