// Package abi holds the committed packages to gcc and to the real libraries:
// their layouts and constants, that they leave nothing out, and their symbols.
package abi
