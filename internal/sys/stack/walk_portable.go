//go:build !(amd64 || arm64) || purego

package stack

import "runtime"

// Walk fills pcs with return addresses, starting with its caller's own, and
// returns how many it wrote.
func Walk(pcs []uintptr) int { return runtime.Callers(3, pcs) }
