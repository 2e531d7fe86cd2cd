//go:build (amd64 || arm64) && !purego

package stack

// Walk fills pcs with return addresses, starting with its caller's own, and
// returns how many it wrote. It follows frame pointers and stops at the edge of
// the goroutine's stack, beyond which C frames need not have any.
//
//go:noescape
func Walk(pcs []uintptr) int
