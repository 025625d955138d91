//go:build linux && !android && !nordma && !nodirect && !go1.28

#include "go_asm.h"
#include "textflag.h"

// This follows shortcut_amd64.s. Go passes arguments and results from R0 up,
// and the closure in R26. C preserves R19 to R28.

// ENTER leaves the stack's top in R20.
#define ENTER \
	MOVD 16(g), R9;          \
	CMP  R9, RSP;            \
	BLS  general;            \
	CBZ  R0, general;        \
	MOVD Stack_top(R0), R20; \
	CBZ  R20, general;       \
	CBZ  R1, general

// SLOT leaves the function in R9.
#define SLOT(table) \
	MOVD shortcut_slot(R26), R9; \
	MOVD (table)(R9), R9;        \
	CBZ  R9, general

#define TABLE_SLOT \
	MOVD (R1), R10;    \
	CBZ  R10, general; \
	SLOT(R10)

#define PASS_ON \
	MOVD R1, R0; \
	MOVD R2, R1; \
	MOVD R3, R2; \
	MOVD R4, R3; \
	MOVD R5, R4

#define SWITCH_AND_CALL \
	MOVD R30, R21; \
	MOVD RSP, R19; \
	MOVD R20, RSP; \
	CALL (R9);     \
	MOVD R19, RSP; \
	MOVD R21, R30

#define NO_ERROR \
	MOVD ZR, R1; \
	MOVD ZR, R2

#define CONTINUE(closure) \
	MOVD closure(R26), R26; \
	MOVD (R26), R9;         \
	JMP  (R9)

TEXT count<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	TABLE_SLOT
	LSR  $31, R3, R10
	CBNZ R10, general
	MOVD R1, R0
	MOVD R3, R1
	SWITCH_AND_CALL
	MOVW R0, R0
	TBNZ $63, R0, failed
	NO_ERROR
	RET

failed:
	CONTINUE(shortcut_failed)

general:
	CONTINUE(shortcut_general)

TEXT post<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	TABLE_SLOT
	MOVD R1, R0
	MOVD R2, R1
	ADD  $8, R20, R2
	SWITCH_AND_CALL
	MOVWU R0, R0
	MOVD 8(R20), R1
	ORR  R0, R1, R2
	CBNZ R2, failed
	RET

failed:
	MOVD ZR, 8(R20)
	CONTINUE(shortcut_failed)

general:
	CONTINUE(shortcut_general)

TEXT found<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	SLOT(R1)
	PASS_ON
	SWITCH_AND_CALL
	CBNZW R0, failed
	MOVD $1, R0
	NO_ERROR
	RET

failed:
	CONTINUE(shortcut_failed)

general:
	CONTINUE(shortcut_general)

TEXT value<>(SB), NOSPLIT|NOFRAME, $0-0
	ENTER
	SLOT(R1)
	PASS_ON
	SWITCH_AND_CALL
	RET

general:
	CONTINUE(shortcut_general)

// func shortcutCode() (count, post, found, value uintptr)
TEXT ·shortcutCode(SB), NOSPLIT, $0-32
	MOVD $count<>(SB), R0
	MOVD R0, count+0(FP)
	MOVD $post<>(SB), R0
	MOVD R0, post+8(FP)
	MOVD $found<>(SB), R0
	MOVD R0, found+16(FP)
	MOVD $value<>(SB), R0
	MOVD R0, value+24(FP)
	RET
