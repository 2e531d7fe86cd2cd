package stack

import "strings"

// Waits reports whether the frame is a call in which Go has parked the goroutine, or
// has given its thread to the kernel or to C.
func (f Frame) Waits() bool {
	return f.Function == "runtime.gopark" || f.Function == "runtime.cgocall" || strings.HasPrefix(f.Function, "syscall.")
}

// Allocates reports whether the frame is a call of Go's allocator.
func (f Frame) Allocates() bool { return strings.HasPrefix(f.Function, "runtime.mallocgc") }
