//go:build !purego && !race

package percpu

import (
	"runtime"
	_ "unsafe" // for go:linkname
)

// Go's runtime/proc.go promises to keep these two. procPin returns the number of the
// current P, and turns preemption off until procUnpin.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

var pinningWorks = checkPinning(procPin, procUnpin)

// checkPinning reports whether pin gives the number of a P, and the same one while it is pinned.
func checkPinning(pin func() int, unpin func()) bool {
	outer, inner := pin(), pin()
	unpin()
	unpin()
	return outer == inner && 0 <= outer && outer < runtime.GOMAXPROCS(0)
}

// Pin returns an index that no other goroutine has.
func Pin() int { return pinWith(func() int { return procPin() }, claim) }

// Unpin gives back what Pin returned.
func Unpin(index int) { unpinWith(func() { procUnpin() }, release, index) }

// The compiler inlines no function that makes two calls, unless they are calls of its
// parameters. So pinWith and unpinWith are given the two alternatives.

func pinWith(direct, portable func() int) int {
	if pinningWorks {
		return direct()
	}
	return portable()
}

func unpinWith(direct func(), portable func(int), index int) {
	if pinningWorks {
		direct()
	} else {
		portable(index)
	}
}
