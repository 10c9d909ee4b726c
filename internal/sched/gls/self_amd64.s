//go:build gc && !purego

#include "textflag.h"

// func self() uintptr
TEXT ·self(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET

TEXT ·StackUsed(SB), NOSPLIT, $0-8
	MOVQ (TLS), AX
	MOVQ 8(AX), AX
	SUBQ SP, AX
	MOVQ AX, ret+0(FP)
	RET

TEXT ·StackSize(SB), NOSPLIT, $0-8
	MOVQ (TLS), BX
	MOVQ 8(BX), AX
	SUBQ 0(BX), AX
	MOVQ AX, ret+0(FP)
	RET
