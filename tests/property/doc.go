// Package property generates bindings for random C, and holds them to gcc.
package property
