//go:build linux && !android && !nordma && !nodirect

#include "go_asm.h"
#include "textflag.h"

// The trampolines are not NOSPLIT on purpose: their stack check is the
// preemption point of a loop that does nothing but direct calls.
//
// While C runs, the runtime leaves the goroutine alone. Signals arrive on the
// thread's signal stack and find g in thread-local storage, assembly and C are
// never asynchronously preempted, and a traceback stops at a function that
// writes SP. The Go caller restores R14 and X15, as after any assembly.

// PREPARE leaves the function in R10 and the stack's top in R11, or goes to
// the label indirect.
#define PREPARE(stack, function) \
	MOVQ  stack, R11;          \
	MOVQ  function, R10;       \
	TESTQ R11, R11;            \
	JZ    indirect;            \
	MOVQ  Stack_top(R11), R11; \
	TESTQ R11, R11;            \
	JZ    indirect;            \
	TESTQ R10, R10;            \
	JZ    indirect

// SWITCH_AND_CALL keeps Go's SP in BX, which C preserves. AX tells a variadic
// callee that it has no vector arguments.
#define SWITCH_AND_CALL \
	MOVQ SP, BX;  \
	MOVQ R11, SP; \
	XORL AX, AX;  \
	CALL R10;     \
	MOVQ BX, SP

// func Direct3(s *Stack, fn Func, a0, a1, a2 uintptr) uintptr
TEXT ·Direct3(SB), NOFRAME, $0-48
	PREPARE(s+0(FP), fn+8(FP))
	MOVQ a0+16(FP), DI
	MOVQ a1+24(FP), SI
	MOVQ a2+32(FP), DX
	SWITCH_AND_CALL
	MOVQ AX, ret+40(FP)
	RET

indirect:
	JMP ·indirect3(SB)

// func Direct6(s *Stack, fn Func, a0, a1, a2, a3, a4, a5 uintptr) uintptr
TEXT ·Direct6(SB), NOFRAME, $0-72
	PREPARE(s+0(FP), fn+8(FP))
	MOVQ a0+16(FP), DI
	MOVQ a1+24(FP), SI
	MOVQ a2+32(FP), DX
	MOVQ a3+40(FP), CX
	MOVQ a4+48(FP), R8
	MOVQ a5+56(FP), R9
	SWITCH_AND_CALL
	MOVQ AX, ret+64(FP)
	RET

indirect:
	JMP ·indirect6(SB)

// func DirectOut(s *Stack, fn Func, a0, a1 uintptr) (r, out uintptr)
TEXT ·DirectOut(SB), NOFRAME, $0-48
	PREPARE(s+0(FP), fn+8(FP))
	MOVQ a0+16(FP), DI
	MOVQ a1+24(FP), SI
	MOVQ R11, DX
	MOVQ R11, R12
	MOVQ $0, (R11)
	SWITCH_AND_CALL
	MOVQ (R12), DX
	MOVQ AX, r+32(FP)
	MOVQ DX, out+40(FP)
	RET

indirect:
	JMP ·indirectOut(SB)
