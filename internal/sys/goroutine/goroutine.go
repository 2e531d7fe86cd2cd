// Package goroutine gives the calling goroutine's id, as tracebacks and Go's execution trace show it.
package goroutine

import (
	"bytes"
	"runtime"
	"strconv"
)

// FromTraceback is the portable twin of ID. It takes microseconds.
func FromTraceback() uint64 {
	var buffer [40]byte
	rest := bytes.TrimPrefix(buffer[:runtime.Stack(buffer[:], false)], []byte("goroutine "))
	digits, _, _ := bytes.Cut(rest, []byte(" "))
	id, _ := strconv.ParseUint(string(digits), 10, 64) // 0 is no goroutine
	return id
}
