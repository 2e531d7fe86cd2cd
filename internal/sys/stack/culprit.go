package stack

import (
	"fmt"
	"path"
	"slices"
	"strings"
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

// standardRoots are the first elements of the import paths in Go's standard library. That a path has
// no dot says nothing: a module may be called "shop".
var standardRoots = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed encoding errors
	expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime simd
	slices sort strconv strings structs sync syscall testing text time unicode unique unsafe uuid vendor weak`)

// Standard reports whether a function is in Go's standard library, or is the runtime's assembly, which has no package.
func Standard(function string) bool {
	first, _, nested := strings.Cut(function, "/")
	root, _, dotted := strings.Cut(first, ".")
	if nested && dotted && !strings.Contains(first, "[") { // a host's name, such as "go.uber.org"
		return false
	}
	_, found := slices.BinarySearch(standardRoots, root)
	return found || !nested && !dotted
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
