//go:build !purego

#include "textflag.h"

// func Walk(pcs []uintptr) int
TEXT ·Walk(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ pcs_base+0(FP), DI
	MOVQ pcs_len+8(FP), CX
	MOVQ (TLS), R8
	MOVQ 8(R8), R8 // g.stack.hi, at the offset that runtime/cgo relies on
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
