//go:build !(amd64 || arm64) || purego

package goroutine

// ID returns the calling goroutine's id.
func ID() uint64 { return FromTraceback() }

// Prepare does nothing.
func Prepare() {}
