package ffi

import "errors"

// UnsupportedError says that a library, or a symbol in it, is not available.
// It matches [errors.ErrUnsupported].
type UnsupportedError struct {
	// Library is the name given to [NewLibrary].
	Library string
	// Symbol is the symbol that was wanted, if any, and Version its version.
	Symbol, Version string
	// Err is why the library could not be loaded. It is nil when the library
	// was loaded and lacks the symbol.
	Err error
}

func (e *UnsupportedError) Error() string {
	text := "not supported: "
	if e.Symbol != "" {
		text = e.Symbol + ": " + text
	}
	switch {
	case e.Err != nil:
		return text + "cannot load " + e.Library + ": " + e.Err.Error()
	case e.Version != "":
		return text + "the installed " + e.Library + " lacks version " + e.Version + " of this symbol"
	default:
		return text + "the installed " + e.Library + " lacks this symbol"
	}
}

// Is reports whether target is [errors.ErrUnsupported].
func (e *UnsupportedError) Is(target error) bool { return target == errors.ErrUnsupported }

// Unwrap returns e.Err.
func (e *UnsupportedError) Unwrap() error { return e.Err }
