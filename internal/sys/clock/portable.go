//go:build !linux || !(amd64 || arm64) || purego

package clock

var usesCounter = false

// Now reads the clock.
func Now() Ticks { return monotonic() }
