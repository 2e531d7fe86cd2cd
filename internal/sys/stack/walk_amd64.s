//go:build !purego

#include "textflag.h"

// func Walk(pcs []uintptr) int
TEXT ·Walk(SB), NOSPLIT|NOFRAME, $0-32
	CMPB ·framePointersWork(SB), $0
	JEQ  portable
	MOVQ pcs_base+0(FP), DI
	MOVQ pcs_len+8(FP), CX
	MOVQ (TLS), R8
	ADDQ ·boundsOffset(SB), R8
	MOVQ 8(R8), R8 // g.stack.hi
	SUBQ $15, R8   // both words of a frame record must lie below it
	MOVQ SP, R9
	MOVQ BP, SI
	XORQ AX, AX

next:
	CMPQ AX, CX
	JGE  done
	CMPQ SI, R9
	JLS  done
	CMPQ SI, R8
	JCC  done
	MOVQ 8(SI), DX
	MOVQ DX, (DI)(AX*8)
	INCQ AX
	MOVQ (SI), SI
	JMP  next

done:
	MOVQ AX, ret+24(FP)
	RET

portable:
	JMP ·walkPortably(SB)

// func bounds() (lo, sp, hi uintptr)
TEXT ·bounds(SB), NOSPLIT|NOFRAME, $0-24
	MOVQ (TLS), R8
	ADDQ ·boundsOffset(SB), R8
	MOVQ 0(R8), AX
	MOVQ AX, lo+0(FP)
	MOVQ SP, AX
	MOVQ AX, sp+8(FP)
	MOVQ 8(R8), AX
	MOVQ AX, hi+16(FP)
	RET
