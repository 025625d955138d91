package model

// StmtKind is the class of a [Stmt].
type StmtKind string

// The kinds of statement.
const (
	// StmtExpr evaluates Expr.
	StmtExpr StmtKind = "expr"
	// StmtVar declares Name, of Type, set to Expr or else to zero. No two
	// variables or parameters of a function have the same name.
	StmtVar StmtKind = "var"
	// StmtIf runs Body if Expr is not zero, and otherwise Else.
	StmtIf StmtKind = "if"
	// StmtLoop runs Body and then Post while Expr, if any, is not zero.
	StmtLoop StmtKind = "loop"
	// StmtDo runs Body, and again while Expr is not zero.
	StmtDo StmtKind = "do"
	// StmtSwitch selects by Expr among Body, which holds only cases.
	StmtSwitch StmtKind = "switch"
	// StmtCase runs Body for the value Expr, or by default if there is none,
	// and falls into the next case.
	StmtCase     StmtKind = "case"
	StmtBreak    StmtKind = "break"
	StmtContinue StmtKind = "continue"
	// StmtReturn returns Expr, if any.
	StmtReturn StmtKind = "return"
	// StmtGoto jumps to the label Name, in its own list or an enclosing one.
	StmtGoto  StmtKind = "goto"
	StmtLabel StmtKind = "label"
)

// Stmt is a statement of an inline function.
type Stmt struct {
	Kind StmtKind `json:"kind"`
	Name string   `json:"name,omitempty"`
	Type *Type    `json:"type,omitempty"`
	Expr *Expr    `json:"expr,omitempty"`
	Post *Expr    `json:"post,omitempty"`
	Body []*Stmt  `json:"body,omitempty"`
	Else []*Stmt  `json:"else,omitempty"`
}

// Op is the operation of an [Expr]. Besides the constants below it is one of
// C's binary operators + - * / % << >> & | ^ == != < <= > >= && ||. Apart from
// shifts, && and ||, both operands have the same type.
type Op string

// The operations that are not binary operators.
const (
	// OpConst is the integer Value, in decimal, and Name is its C name, if any.
	OpConst Op = "const"
	// OpString is a string literal with the text Value.
	OpString Op = "string"
	// OpVar is the variable or parameter Name.
	OpVar   Op = "var"
	OpErrno Op = "errno"
	// OpMember is the member Name of the record Args[0].
	OpMember Op = "member"
	OpDeref  Op = "deref"
	// OpAddress points at Args[0], or at its first element where an array decays.
	OpAddress Op = "address"
	// OpAdvance moves the pointer Args[0] by Args[1] elements.
	OpAdvance Op = "advance"
	// OpConvert converts Args[0] to Type. No conversion is implicit.
	OpConvert    Op = "convert"
	OpNegate     Op = "negate"
	OpComplement Op = "complement"
	OpNot        Op = "not"
	// OpChoose is Args[0] ? Args[1] : Args[2].
	OpChoose Op = "choose"
	// OpAssign stores Args[1] in Args[0], and has that value.
	OpAssign Op = "assign"
	// OpBlock runs Body, and has the value Args[0], if any.
	OpBlock Op = "block"
	// OpSizeof and OpAlignof measure Of, and OpOffsetof its member Name.
	OpSizeof   Op = "sizeof"
	OpAlignof  Op = "alignof"
	OpOffsetof Op = "offsetof"
	// OpCall calls the inline function Name with Args.
	OpCall Op = "call"
	// OpCallSymbol calls the symbol Name of the library Value with Args.
	OpCallSymbol Op = "call-symbol"
	// OpCallSlot calls the function pointer Args[0] with the other Args.
	OpCallSlot Op = "call-slot"
	// OpSymbol is the address of the variable Name of the library Value.
	OpSymbol Op = "symbol"
	// OpByteSwap reverses the bytes of Args[0].
	OpByteSwap Op = "byte-swap"
	// OpLeadingZeros, OpTrailingZeros and OpCountOnes count bits of the unsigned
	// Args[0]. For zero, where C leaves the first two undefined, they give its width.
	OpLeadingZeros  Op = "leading-zeros"
	OpTrailingZeros Op = "trailing-zeros"
	OpCountOnes     Op = "count-ones"
	// OpCopy copies Args[2] bytes from Args[1] to Args[0], and has that value.
	OpCopy Op = "copy"
	// OpClear zeroes Args[1] bytes at Args[0], and has that value.
	OpClear Op = "clear"
	// OpVolatileLoad reads what Args[0] points at, exactly once and in order with
	// its kin. OpVolatileStore writes Args[1] there, and has that value.
	OpVolatileLoad  Op = "volatile-load"
	OpVolatileStore Op = "volatile-store"
	// OpAtomicLoad and OpAtomicStore are the same, and sequentially consistent.
	OpAtomicLoad  Op = "atomic-load"
	OpAtomicStore Op = "atomic-store"
	// OpCompareSwap atomically writes Args[2] where Args[0] points if Args[1] is
	// there, and says whether it did.
	OpCompareSwap Op = "compare-swap"
	// OpAssert aborts unless Args[0] is not zero.
	OpAssert Op = "assert"
	// OpNeed refuses the call if the slice parameter Name has fewer than Args[0]
	// elements. Value is the rule's C for that. It stands only at the start of a body.
	OpNeed Op = "need"
)

// Expr is an expression of an inline function, with C's type for it.
type Expr struct {
	Op    Op      `json:"op"`
	Type  *Type   `json:"type"`
	Name  string  `json:"name,omitempty"`
	Value string  `json:"value,omitempty"`
	Of    *Type   `json:"of,omitempty"`
	Args  []*Expr `json:"args,omitempty"`
	// Values holds each CPU's Value of an OpConst, when they differ.
	Values map[string]string `json:"values,omitempty"`
	// Variadic says that a call's callee is variadic.
	Variadic bool    `json:"variadic,omitempty"`
	Body     []*Stmt `json:"body,omitempty"`
}

// Walk calls stmt for every statement in body and expr for every expression,
// parents first. Either may be nil.
func Walk(body []*Stmt, stmt func(*Stmt), expr func(*Expr)) {
	var visit func(*Expr)
	visit = func(e *Expr) {
		if e == nil {
			return
		}
		if expr != nil {
			expr(e)
		}
		Walk(e.Body, stmt, expr)
		for _, arg := range e.Args {
			visit(arg)
		}
	}
	for _, s := range body {
		if stmt != nil {
			stmt(s)
		}
		visit(s.Expr)
		Walk(s.Body, stmt, expr)
		visit(s.Post)
		Walk(s.Else, stmt, expr)
	}
}
