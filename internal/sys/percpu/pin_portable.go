//go:build purego || race

// The race detector cannot see the ordering that a P gives, so it gets the portable twin too.

package percpu

// Pin returns an index that no other goroutine has.
func Pin() int { return claim() }

// Unpin gives back what Pin returned.
func Unpin(index int) { release(index) }
