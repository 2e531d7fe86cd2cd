//go:build !purego

#include "textflag.h"

// func Walk(pcs []uintptr) int
TEXT ·Walk(SB), NOSPLIT|NOFRAME, $0-32
	MOVBU ·framePointersWork(SB), R0
	CBZ   R0, portable

	MOVD pcs_base+0(FP), R1
	MOVD pcs_len+8(FP), R2
	MOVD ·boundsOffset(SB), R7
	ADD  g, R7
	MOVD 0(R7), R6 // g.stack.lo
	MOVD 8(R7), R3 // g.stack.hi
	SUB  $15, R3   // both words of a frame record must lie below it
	MOVD R29, R4
	MOVD $0, R0

next:
	CMP  R2, R0
	BGE  done
	CMP  R6, R4
	BLO  done
	CMP  R3, R4
	BHS  done
	MOVD 8(R4), R5
	MOVD R5, (R1)(R0<<3)
	ADD  $1, R0
	MOVD (R4), R4
	B    next

done:
	MOVD R0, ret+24(FP)
	RET

portable:
	JMP ·walkPortably(SB)

// func bounds() (lo, sp, hi uintptr)
TEXT ·bounds(SB), NOSPLIT|NOFRAME, $0-24
	MOVD ·boundsOffset(SB), R7
	ADD  g, R7
	MOVD 0(R7), R0
	MOVD R0, lo+0(FP)
	MOVD RSP, R0
	MOVD R0, sp+8(FP)
	MOVD 8(R7), R0
	MOVD R0, hi+16(FP)
	RET
