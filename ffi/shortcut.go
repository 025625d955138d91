package ffi

// Shape is the form of a verb that does nothing but call one slot of its first
// argument. Below, Q is that argument's type.
type Shape uint8

// The shapes. The first two find their slot in the struct that Q's first field
// points at, and the others in Q itself.
const (
	// ShapeCount is func(*Stack, *Q, []E) (int, error), for a slot that takes
	// an int and a pointer for the slice and returns a count or a negative code.
	ShapeCount Shape = iota
	// ShapePost is func(*Stack, *Q, *R) (*R, error), for a slot that gives the
	// first result through a third argument and returns 0 or an errno.
	ShapePost
	// ShapeFound is func(*Stack, *Q, ...) (bool, error), for a slot that returns
	// 0, ENOENT for false, or an errno. Its arguments are as for ShapeValue.
	ShapeFound
	// ShapeValue is func(*Stack, *Q, ...) with at most one integer result, and
	// up to four more pointers or integers of at least 32 bits.
	ShapeValue
)

// Shortcut is for generated code. It returns a function that does what general
// does, with no Go frame between its caller and C. general is the direct form
// of the named verb, and slot is the offset of its function pointer. A wrong
// shape or offset corrupts memory.
//
// The result leaves all that is unusual to general, such as a nil Stack or
// slot, or a pending preemption. Where there are no shortcuts it is general.
func Shortcut[F any](general F, shape Shape, name string, slot uintptr) F {
	return shortcutFor(general, shape, name, slot)
}
