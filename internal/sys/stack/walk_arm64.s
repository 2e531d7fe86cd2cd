//go:build !purego

#include "textflag.h"

// func Walk(pcs []uintptr) int
TEXT ·Walk(SB), NOSPLIT|NOFRAME, $0-32
	MOVD pcs_base+0(FP), R1
	MOVD pcs_len+8(FP), R2
	MOVD 0(g), R6 // g.stack.lo and hi, at the offsets that runtime/cgo relies on
	MOVD 8(g), R3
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
