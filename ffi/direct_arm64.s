//go:build linux && !android && !nordma && !nodirect

#include "go_asm.h"
#include "textflag.h"

// direct_amd64.s says why these are safe, and why they are not NOSPLIT. C may
// borrow g's register, but a signal handler reloads g from thread-local
// storage, where the runtime keeps it under both cgo and purego.

// PREPARE leaves the function in R9 and the stack's top in R20, or goes to the
// label indirect.
#define PREPARE(stack, function) \
	MOVD stack, R20;          \
	MOVD function, R9;        \
	CBZ  R20, indirect;       \
	MOVD Stack_top(R20), R20; \
	CBZ  R20, indirect;       \
	CBZ  R9, indirect

// SWITCH_AND_CALL keeps Go's SP in R19. C preserves it and R20.
#define SWITCH_AND_CALL \
	MOVD RSP, R19; \
	MOVD R20, RSP; \
	CALL (R9);     \
	MOVD R19, RSP

// func Direct3(s *Stack, fn Func, a0, a1, a2 uintptr) uintptr
TEXT ·Direct3(SB), 0, $0-48
	PREPARE(s+0(FP), fn+8(FP))
	MOVD a0+16(FP), R0
	MOVD a1+24(FP), R1
	MOVD a2+32(FP), R2
	SWITCH_AND_CALL
	MOVD R0, ret+40(FP)
	RET

indirect:
	RET ·indirect3(SB)

// func Direct6(s *Stack, fn Func, a0, a1, a2, a3, a4, a5 uintptr) uintptr
TEXT ·Direct6(SB), 0, $0-72
	PREPARE(s+0(FP), fn+8(FP))
	MOVD a0+16(FP), R0
	MOVD a1+24(FP), R1
	MOVD a2+32(FP), R2
	MOVD a3+40(FP), R3
	MOVD a4+48(FP), R4
	MOVD a5+56(FP), R5
	SWITCH_AND_CALL
	MOVD R0, ret+64(FP)
	RET

indirect:
	RET ·indirect6(SB)

// func DirectOut(s *Stack, fn Func, a0, a1 uintptr) (r, out uintptr)
TEXT ·DirectOut(SB), 0, $0-48
	PREPARE(s+0(FP), fn+8(FP))
	MOVD a0+16(FP), R0
	MOVD a1+24(FP), R1
	MOVD R20, R2
	MOVD ZR, (R20)
	SWITCH_AND_CALL
	MOVD (R20), R1
	MOVD R0, r+32(FP)
	MOVD R1, out+40(FP)
	RET

indirect:
	RET ·indirectOut(SB)
