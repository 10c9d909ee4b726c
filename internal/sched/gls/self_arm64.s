//go:build gc && !purego

#include "textflag.h"

// func self() uintptr
TEXT ·self(SB), NOSPLIT, $0-8
	MOVD g, R0
	MOVD R0, ret+0(FP)
	RET

TEXT ·StackUsed(SB), NOSPLIT, $0-8
	MOVD 8(g), R0
	MOVD RSP, R1
	SUB  R1, R0, R0
	MOVD R0, ret+0(FP)
	RET

TEXT ·StackSize(SB), NOSPLIT, $0-8
	MOVD 8(g), R0
	MOVD 0(g), R1
	SUB  R1, R0, R0
	MOVD R0, ret+0(FP)
	RET
