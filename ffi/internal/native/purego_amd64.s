//go:build linux && !android && !nordma && !cgo

#include "go_asm.h"
#include "textflag.h"

// func entry() unsafe.Pointer
TEXT ·entry(SB), NOSPLIT, $0-8
	LEAQ call<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET

// void call(frame *f), by the System V convention, on the thread's own stack.
// With the saved BP and the return address, 64 bytes keep SP 16-byte aligned.
TEXT call<>(SB), NOSPLIT, $64
	MOVQ BX, 48(SP)
	MOVQ R12, 56(SP)
	MOVQ DI, BX

	MOVQ ·errnoLocation(SB), AX
	CALL AX
	MOVQ AX, R12
	MOVL $0, (R12)

	MOVUPS (frame_args+48)(BX), X0
	MOVUPS X0, 0(SP)
	MOVUPS (frame_args+64)(BX), X0
	MOVUPS X0, 16(SP)
	MOVUPS (frame_args+80)(BX), X0
	MOVUPS X0, 32(SP)
	MOVQ   (frame_args+0)(BX), DI
	MOVQ   (frame_args+8)(BX), SI
	MOVQ   (frame_args+16)(BX), DX
	MOVQ   (frame_args+24)(BX), CX
	MOVQ   (frame_args+32)(BX), R8
	MOVQ   (frame_args+40)(BX), R9
	MOVQ   frame_fn(BX), R10
	XORL   AX, AX                   // a variadic callee has no vector arguments
	CALL   R10

	MOVQ AX, frame_result(BX)
	MOVL (R12), AX
	MOVL AX, frame_errno(BX)

	MOVQ 48(SP), BX
	MOVQ 56(SP), R12
	RET
