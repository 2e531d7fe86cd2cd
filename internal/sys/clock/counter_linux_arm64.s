//go:build !purego

#include "textflag.h"

// func Now() Ticks
TEXT ·Now(SB), NOSPLIT|NOFRAME, $0-8
	MOVBU ·usesCounter(SB), R0
	CBZ   R0, portable
	ISB   $15 // or the read may run ahead of the code it times
	MRS   CNTVCT_EL0, R0
	MOVD  R0, ret+0(FP)
	RET

portable:
	JMP ·monotonic(SB)
