package model

// Linkage says where a function's code is.
type Linkage string

// The linkages.
const (
	// LinkageExported is a symbol of the library.
	LinkageExported Linkage = "exported"
	// LinkageInline is defined in the header.
	LinkageInline Linkage = "inline"
	// LinkageMacro is a function-like macro that forwards to a function. It hides
	// any exported symbol of the same name, as it does in C.
	LinkageMacro Linkage = "macro"
	// LinkageMember calls the function pointer "record.member" of the record
	// that its first parameter points at.
	LinkageMember Linkage = "member"
	// LinkageCallback is Go code that C calls.
	LinkageCallback Linkage = "callback"
)

// Convention says how a function reports failure.
type Convention string

// The error conventions.
const (
	// ConventionNone: the result is a plain value.
	ConventionNone Convention = "none"
	// ConventionErrno: 0, or an errno of either sign.
	ConventionErrno Convention = "errno"
	// ConventionNull: a pointer, or NULL and errno.
	ConventionNull Convention = "null"
	// ConventionNullUnsupported: a pointer, or NULL for EOPNOTSUPP.
	ConventionNullUnsupported Convention = "null-unsupported"
	// ConventionMinusOne: 0, or -1 and errno.
	ConventionMinusOne Convention = "minus-one"
	// ConventionCode: 0, or a code of the function's own, with or without errno.
	ConventionCode Convention = "code"
	// ConventionValue: a value, or -1 and errno.
	ConventionValue Convention = "value"
	// ConventionCount: a value, or a negated errno.
	ConventionCount Convention = "count"
	// ConventionCountOrCode: a value, or a negative that need not be an errno.
	ConventionCountOrCode Convention = "count-or-code"
	// ConventionPoll: 0 for found, ENOENT for empty, or another errno.
	ConventionPoll Convention = "poll"
)

// Function is a C function and its Go form.
type Function struct {
	Name string `json:"name"`
	// GoName is "" for a helper: an inline function that others call, and that
	// the package does not export.
	GoName   string  `json:"go_name,omitempty"`
	Position string  `json:"position,omitempty"`
	Linkage  Linkage `json:"linkage"`
	// Doc follows the Go name in the comment, and Note is a further paragraph.
	Doc  string `json:"doc,omitempty"`
	Note string `json:"note,omitempty"`
	// Man names the page in section 3 of the manual that describes it.
	Man    string   `json:"man,omitempty"`
	Params []*Param `json:"params"`
	Result *Type    `json:"result"`
	// ResultAs, if set, is the type that Go shows in place of Result.
	ResultAs *Type `json:"result_as,omitempty"`
	// ResultString says that Go returns a copy of the text that Result points at.
	ResultString bool `json:"result_string,omitempty"`
	// ResultLength names the parameter that makes the result a slice.
	ResultLength string     `json:"result_length,omitempty"`
	Errors       Convention `json:"errors,omitempty"`
	// Direct asks for a second Go form on the direct call path.
	Direct bool `json:"direct,omitempty"`
	// Version pins an exported symbol's version.
	Version string `json:"version,omitempty"`
	// Variadic is set if Params is one way to call a variadic function.
	Variadic *Variadic `json:"variadic,omitempty"`
	// Fallback, if set, is how the function is called in an older library.
	Fallback *Fallback `json:"fallback,omitempty"`
	// Slots lists the function pointers that Body calls through, itself or by
	// way of other inline functions, as "record.member".
	Slots []string `json:"slots,omitempty"`
	// Body is the code of an inline function or a macro. An exported function has
	// only the checks that come before its call.
	Body []*Stmt `json:"body,omitempty"`
}

// Variadic describes the function behind a fixed signature.
type Variadic struct {
	// Symbol is the function's name. Several signatures may share it.
	Symbol string `json:"symbol"`
	// Declared counts the parameters that the header declares.
	Declared int `json:"declared"`
}

// Symbol returns the name under which the library exports f.
func (f *Function) Symbol() string {
	if f.Variadic != nil {
		return f.Variadic.Symbol
	}
	return f.Name
}

// Param returns the parameter with the given C name, or nil.
func (f *Function) Param(name string) *Param {
	return find(f.Params, func(p *Param) bool { return p.Name == name })
}

// Role says what a C parameter becomes in Go. With none, it stays as it is.
type Role string

// The roles.
const (
	// RoleSlice is a pointer that Go takes as a slice.
	RoleSlice Role = "slice"
	// RoleLength gets the length of the slice that Of names.
	RoleLength Role = "length"
	// RoleByteLength gets the size in bytes of the slice that Of names.
	RoleByteLength Role = "byte-length"
	// RoleSize gets the size of what the parameter that Of names points at.
	RoleSize Role = "size"
	// RoleOut is a pointer to a value that Go returns.
	RoleOut Role = "out"
	// RoleResultLength is a pointer through which C gives the result's length.
	RoleResultLength Role = "result-length"
	// RoleString is a const char * that Go takes as a string.
	RoleString Role = "string"
	// RoleOptionalString is the same, with "" for NULL.
	RoleOptionalString Role = "optional-string"
)

// Param is a parameter of a [Function].
type Param struct {
	Name   string `json:"name"`
	GoName string `json:"go_name,omitempty"`
	Type   *Type  `json:"type"`
	// As, if set, is the type that Go shows in place of Type, or under
	// [RoleOut] in place of what Type points at.
	As   *Type  `json:"as,omitempty"`
	Role Role   `json:"role,omitempty"`
	Of   string `json:"of,omitempty"`
	// MinLength is the fewest elements that a slice may have.
	MinLength int64 `json:"min_length,omitempty"`
	// Kept says that the body keeps this char *, so that Go cannot pass a copy of a string.
	Kept bool `json:"kept,omitempty"`
}
