//go:build linux && !android && !nordma && !nodirect && !go1.28

#include "go_asm.h"
#include "textflag.h"

// direct_amd64.s says why running C like this is safe. Go passes arguments and
// results in AX, BX, CX, DI, SI and R8, the closure in DX and g in R14, and
// keeps zero in X15. C preserves R12, R13 and R14.

// ENTER leaves the stack's top in R11, or goes to the label general. The first
// test is the preemption point: general's own stack check then yields.
#define ENTER \
	PCALIGN $64;              \
	CMPQ  SP, 16(R14);        \
	JLS   general;            \
	TESTQ AX, AX;             \
	JZ    general;            \
	MOVQ  Stack_top(AX), R11; \
	TESTQ R11, R11;           \
	JZ    general;            \
	TESTQ BX, BX;             \
	JZ    general

// SLOT leaves in R10 the function that is in the given struct.
#define SLOT(table) \
	MOVQ  shortcut_slot(DX), R10; \
	MOVQ  (table)(R10*1), R10;    \
	TESTQ R10, R10;               \
	JZ    general

#define TABLE_SLOT \
	MOVQ  (BX), R9; \
	TESTQ R9, R9;   \
	JZ    general;  \
	SLOT(R9)

// PASS_ON moves the arguments after the Stack to C's DI, SI, DX, CX and R8.
#define PASS_ON \
	MOVQ DI, DX; \
	MOVQ BX, DI; \
	MOVQ CX, AX; \
	MOVQ SI, CX; \
	MOVQ AX, SI

#define CALL_ON_STACK \
	MOVQ SP, R12; \
	MOVQ R11, SP; \
	CALL R10

#define SWITCH_BACK \
	MOVQ  R12, SP; \
	XORPS X15, X15

#define SWITCH_AND_CALL \
	CALL_ON_STACK; \
	SWITCH_BACK

#define NO_ERROR \
	XORL BX, BX; \
	XORL CX, CX

#define CONTINUE(closure) \
	MOVQ closure, DX; \
	MOVQ (DX), R12;   \
	JMP  R12

TEXT count<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	TABLE_SLOT
	CMPQ DI, $0x7fffffff
	JHI  general
	MOVQ DX, R13
	MOVQ DI, SI
	MOVQ BX, DI
	MOVQ CX, DX
	SWITCH_AND_CALL
	ANDL AX, AX // also clears the upper half
	JS   failed
	NO_ERROR
	RET

failed:
	CONTINUE(shortcut_failed(R13))

general:
	CONTINUE(shortcut_general(DX))

TEXT post<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	TABLE_SLOT
	MOVQ DX, R13
	MOVQ BX, DI
	MOVQ CX, SI
	LEAQ 8(R11), DX
	CALL_ON_STACK
	MOVQ 8(SP), BX
	MOVL AX, CX
	ORQ  BX, CX
	JNZ  failed
	XORL AX, AX
	SWITCH_BACK
	RET

failed:
	MOVQ $0, 8(SP)
	SWITCH_BACK
	CONTINUE(shortcut_failed(R13))

general:
	CONTINUE(shortcut_general(DX))

TEXT found<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	SLOT(BX)
	MOVQ DX, R13
	PASS_ON
	SWITCH_AND_CALL
	TESTL AX, AX
	JNZ  failed
	MOVL $1, AX
	NO_ERROR
	RET

failed:
	CONTINUE(shortcut_failed(R13))

general:
	CONTINUE(shortcut_general(DX))

TEXT value<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	SLOT(BX)
	PASS_ON
	SWITCH_AND_CALL
	RET

general:
	CONTINUE(shortcut_general(DX))

// func shortcutCode() (count, post, found, value uintptr)
TEXT ·shortcutCode(SB), NOSPLIT, $0-32
	LEAQ count<>(SB), AX
	MOVQ AX, count+0(FP)
	LEAQ post<>(SB), AX
	MOVQ AX, post+8(FP)
	LEAQ found<>(SB), AX
	MOVQ AX, found+16(FP)
	LEAQ value<>(SB), AX
	MOVQ AX, value+24(FP)
	RET
