//go:build (amd64 || arm64) && !purego

package stack

import (
	"math/bits"
	"runtime"
	"slices"
)

// The assembly reads these two, which are set only at start.
var (
	// boundsOffset is where Go's g keeps its stack's bounds. Package runtime/cgo relies on 0 too.
	boundsOffset uintptr
	// framePointersWork is whether Walk follows frame pointers, or leaves the work to walkPortably.
	framePointersWork bool
)

// Walk fills pcs with return addresses, starting with its caller's own, and
// returns how many it wrote. It follows frame pointers and stops at the edge of
// the goroutine's stack, beyond which C frames need not have any.
//
//go:noescape
func Walk(pcs []uintptr) int

// bounds returns the stack pointer, and the two words at boundsOffset.
func bounds() (lo, sp, hi uintptr)

// walkPortably is where Walk jumps to, so it has Walk's caller.
func walkPortably(pcs []uintptr) int { return runtime.Callers(3, pcs) } //nolint:unused // the assembly uses it

func init() { checkFramePointers(Walk) }

// checkFramePointers sets framePointersWork. It checks the bounds first, because they are what
// keeps a walk from reading outside the stack, whatever the frames look like.
//
//go:noinline
func checkFramePointers(walk func([]uintptr) int) {
	lo, sp, hi := bounds()
	framePointersWork = lo < sp && sp < hi && bits.OnesCount(uint(hi-lo)) == 1 // Go's stacks are powers of two
	if framePointersWork {
		framePointersWork = agreesWithCallers(walk)
	}
}

// agreesWithCallers reports whether walk finds the same two return addresses as Go does:
// those of this function and of checkFramePointers.
//
//go:noinline
func agreesWithCallers(walk func([]uintptr) int) bool {
	walked, want := make([]uintptr, 4), make([]uintptr, 2)
	walked = walked[:walk(walked)]
	runtime.Callers(2, want)
	first := slices.Index(walked, want[0]) // a wrapper around the assembly may come before it
	return first >= 0 && first+1 < len(walked) && walked[first+1] == want[1]
}
