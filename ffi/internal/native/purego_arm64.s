//go:build linux && !android && !nordma && !cgo

#include "go_asm.h"
#include "textflag.h"

// func entry() unsafe.Pointer
TEXT ·entry(SB), NOSPLIT, $0-8
	MOVD $call<>(SB), R0
	MOVD R0, ret+0(FP)
	RET

// void call(frame *f), by AAPCS64, on the thread's own stack. The frame is made
// by hand, as C wants its stack arguments where Go keeps the link register.
// R27 is saved because the assembler uses it to reach a global.
TEXT call<>(SB), NOSPLIT|NOFRAME, $0
	SUB  $64, RSP
	STP  (R19, R20), 32(RSP)
	STP  (R27, R30), 48(RSP)
	MOVD R0, R19

	MOVD ·errnoLocation(SB), R9
	CALL (R9)
	MOVD R0, R20
	MOVW ZR, (R20)

	LDP  (frame_args+0)(R19), (R0, R1)
	LDP  (frame_args+16)(R19), (R2, R3)
	LDP  (frame_args+32)(R19), (R4, R5)
	LDP  (frame_args+48)(R19), (R6, R7)
	LDP  (frame_args+64)(R19), (R9, R10)
	STP  (R9, R10), 0(RSP)
	LDP  (frame_args+80)(R19), (R9, R10)
	STP  (R9, R10), 16(RSP)
	MOVD frame_fn(R19), R9
	CALL (R9)

	MOVD R0, frame_result(R19)
	MOVW (R20), R0
	MOVW R0, frame_errno(R19)

	LDP 32(RSP), (R19, R20)
	LDP 48(RSP), (R27, R30)
	ADD $64, RSP
	RET
