//go:build !purego && !race

package percpu

import _ "unsafe" // for go:linkname

// Pin returns the number of the current P, and turns preemption off.
// Go's runtime/proc.go promises to keep procPin and procUnpin.
//
//go:linkname Pin runtime.procPin
func Pin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Unpin gives back what Pin returned.
func Unpin(int) { procUnpin() }
