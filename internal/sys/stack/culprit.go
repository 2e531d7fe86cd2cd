package stack

import (
	"fmt"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// RootHere returns the outermost frames of the calling goroutine, or nil if its
// stack is very deep.
func RootHere() *Stack {
	var buf [2 * MaxDepth]uintptr
	n := Walk(buf[:])
	if n == len(buf) {
		return nil
	}
	return FromAddresses(buf[max(n-8, 0):n], TrimNothing)
}

// Root returns the outermost function that is the program's own. Those further out, such
// as a WaitGroup's, are shared with many goroutines.
func (s *Stack) Root() Function {
	for _, f := range slices.Backward(s.Frames()) {
		if name := f.Function; !Standard(name) && !strings.HasPrefix(name, "golang.org/x/") {
			return Function(name)
		}
	}
	return ""
}

var mainModule = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Path
	}
	return ""
})

// Standard reports whether a function is in Go's standard library, whose import
// paths have no dot in their first element.
func Standard(function string) bool {
	first, _, nested := strings.Cut(function, "/")
	if !nested {
		first, _, _ = strings.Cut(first, ".")
	}
	mainFirst, _, _ := strings.Cut(mainModule(), "/")
	return !strings.Contains(first, ".") && first != "main" && first != "command-line-arguments" && first != mainFirst
}

// CulpritFrame returns the innermost frame that a user could change, or else the
// innermost of all. It reports false if there are no frames.
func CulpritFrame(frames []Frame) (Frame, bool) {
	for _, f := range frames {
		if !Standard(f.Function) && !Own(f.Function) {
			return f, true
		}
	}
	if len(frames) == 0 {
		return Frame{}, false
	}
	return frames[0], true
}

// Culprit returns the [CulpritFrame] as "pkg.Function file.go:12", or "".
func Culprit(frames []Frame) string {
	f, ok := CulpritFrame(frames)
	if !ok {
		return ""
	}
	return fmt.Sprintf("%s %s:%d", ShortName(f.Function), path.Base(f.File), f.Line)
}

// ShortName leaves the directories out of a function's name.
func ShortName(function string) string {
	if rest, ok := strings.CutPrefix(function, Module+"runtime."); ok { // which is not Go's
		return "fermata/runtime." + rest
	}
	name, _, _ := strings.Cut(function, "[") // type arguments have paths of their own
	return function[strings.LastIndexByte(name, '/')+1:]
}
