//go:build !purego

#include "textflag.h"

// func Now() Ticks
TEXT ·Now(SB), NOSPLIT, $0-8
	CMPB ·usesCounter(SB), $0
	JEQ  portable
	RDTSC // with no fence: a reading may be some nanoseconds early
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+0(FP)
	RET

portable:
	JMP ·monotonic(SB)
