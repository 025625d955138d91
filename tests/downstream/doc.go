// Package downstream tests what users make outside this module: the programs of
// the manual, a binding in a module of its own, and an emitter for another language.
package downstream
