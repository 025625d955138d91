package model

// Record is a struct or a union.
type Record struct {
	// Name is the tag, or the macro that renames the tag. A record without a
	// tag has its typedef's name or its member path, as in "ibv_send_wr.wr".
	Name string `json:"name"`
	// CName is how C spells the type, or "" when it has no spelling.
	CName string `json:"c_name,omitempty"`
	// Typedef is the bound headers' name for a type that has a tag, or failing
	// that their name for a pointer to it. It serves to find rules, and is not saved.
	Typedef string `json:"-"`
	GoName  string `json:"go_name"`
	// Package is the import path of the package that declares the Go type,
	// when that is another one.
	Package  string `json:"package,omitempty"`
	Doc      string `json:"doc,omitempty"`
	Position string `json:"position,omitempty"`
	Union    bool   `json:"union,omitempty"`
	// Size and Align are in bytes. They are nil for a record that the headers
	// declare and never define.
	Size  PerCPU `json:"size,omitempty"`
	Align PerCPU `json:"align,omitempty"`
	// Libc says that the headers only declare it, and the layout is that of the
	// C library's type of this name.
	Libc bool `json:"libc,omitempty"`
	// Fields holds the named members, with those of anonymous members in
	// their place. It is empty for an opaque type such as pthread_mutex_t.
	Fields []*Field `json:"fields,omitempty"`
	// Kept holds Go fields that an earlier release had and C has no member for.
	// The members that share their bytes are methods in Go.
	Kept []*Field `json:"kept,omitempty"`
}

// Field returns the member with the given C name, or nil.
func (r *Record) Field(name string) *Field {
	return find(r.Fields, func(f *Field) bool { return f.Name == name })
}

// Field is a member of a [Record].
type Field struct {
	Name   string `json:"name"`
	GoName string `json:"go_name"`
	Type   *Type  `json:"type"`
	// CDecl is the declaration as C spells it, such as "uint8_t raw[16]".
	CDecl string `json:"c_decl,omitempty"`
	// As, if set, is the type that Go shows in place of Type.
	As *Type `json:"as,omitempty"`
	// BitOffset counts bits from the start of the record.
	BitOffset PerCPU `json:"bit_offset"`
	// Bits is a bitfield's width, and 0 for any other member.
	Bits int64 `json:"bits,omitempty"`
	// InUnion says that the member shares its storage with others.
	InUnion bool `json:"in_union,omitempty"`
	// Length names the member that counts the elements this one points at.
	Length string `json:"length,omitempty"`
}

// Enum is a named integer type. Its members are the constants that name it.
type Enum struct {
	// Name, CName, Typedef, GoName and Package are as in [Record]. An enum that a rule
	// made has no CName.
	Name     string `json:"name"`
	CName    string `json:"c_name,omitempty"`
	Typedef  string `json:"-"`
	GoName   string `json:"go_name"`
	Package  string `json:"package,omitempty"`
	Doc      string `json:"doc,omitempty"`
	Position string `json:"position,omitempty"`
	// Size is C's width in bytes, and GoSize the Go type's. They differ for an
	// enum whose values are stored in integers of another width.
	Size   int64 `json:"size"`
	GoSize int64 `json:"go_size"`
	Signed bool  `json:"signed,omitempty"`
	// Flags says that values are combined with OR.
	Flags bool `json:"flags,omitempty"`
}

// Constant is an enumerator, a static const variable, or a macro with a constant value.
type Constant struct {
	Name string `json:"name"`
	// GoName is Name, with its first letter made a capital.
	GoName string `json:"go_name"`
	// Package is as in [Record].
	Package  string `json:"package,omitempty"`
	Position string `json:"position,omitempty"`
	// Type is the C type: an int, a float, a pointer, or an array of char for a string.
	Type *Type `json:"type"`
	// Enum is the Name of the [Enum] that types the Go constant, if any.
	Enum string `json:"enum,omitempty"`
	// Value is a string's text, or a number in decimal, which JSON numbers
	// cannot hold to 64 bits. Where CPUs differ, it is the first one's.
	Value string `json:"value"`
	// Values holds each CPU's value, when they differ.
	Values map[string]string `json:"values,omitempty"`
	// Kept says that only an earlier release had the constant.
	Kept bool `json:"kept,omitempty"`
}

// On returns the constant's value on a CPU.
func (c *Constant) On(cpu string) string {
	if v, ok := c.Values[cpu]; ok {
		return v
	}
	return c.Value
}

// Variable is one that the library exports.
type Variable struct {
	Name string `json:"name"`
	// GoName is that of a function that returns the variable's address.
	GoName   string `json:"go_name"`
	Doc      string `json:"doc,omitempty"`
	Position string `json:"position,omitempty"`
	Type     *Type  `json:"type"`
	// CDecl is as in [Field].
	CDecl string `json:"c_decl,omitempty"`
}
