package stack

import (
	"reflect"
	"runtime"
	"slices"
)

// A Function is a function to look for in stacks. It is made from the function itself, so renaming that breaks nothing.
type Function string

// FunctionOf identifies fn, which is a function or a method expression such as (*T).m.
func FunctionOf[F any](fn F) Function {
	return Function(runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name())
}

// Calls reports whether the frame is a call of fn.
func (f Frame) Calls(fn Function) bool { return f.Function == string(fn) }

// Count returns how many of frames are calls of fn.
func Count(frames []Frame, fn Function) (n int) {
	for _, f := range frames {
		if f.Calls(fn) {
			n++
		}
	}
	return n
}

// Inside reports whether the calling goroutine is in a call of one of the functions, at any depth.
// Calls that a panic or Goexit is unwinding do not count. It takes microseconds.
func Inside(functions ...Function) bool {
	for size := MaxAddresses; ; size *= 4 {
		addresses := make([]uintptr, size)
		if n := runtime.Callers(1, addresses); n < size {
			return inside(Name(addresses[:n]), functions)
		}
	}
}

func inside(frames []Frame, functions []Function) bool {
	for _, f := range frames {
		if f.Function == "runtime.gopanic" || f.Function == "runtime.Goexit" {
			return false
		}
		if slices.ContainsFunc(functions, f.Calls) {
			return true
		}
	}
	return false
}
