package stack

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Module prefixes the names of this library's functions.
const Module = "github.com/fermata-go/fermata/"

// A Frame is one call.
type Frame struct {
	Function, File string
	Line           int
}

// Name names return addresses, with a frame for each inlined call.
func Name(addresses []uintptr) []Frame {
	frames := make([]Frame, 0, len(addresses))
	// CallersFrames expands the calls inlined at an address only if another follows.
	calls := runtime.CallersFrames(append(slices.Clip(addresses), 0))
	for more := true; more; {
		var f runtime.Frame
		f, more = calls.Next()
		if f.Function != "" && !Generated(f.Function) {
			frames = append(frames, Frame{f.Function, f.File, f.Line})
		}
	}
	return frames
}

var wrapper = regexp.MustCompile(`\.(go|defer)wrap\d+$`)

// Generated reports whether a traceback would leave a function out. Frame pointers lead through them too.
func Generated(function string) bool {
	return function == "runtime.goexit" || strings.Contains(function, "wrap") && wrapper.MatchString(function)
}

// Own reports whether a function is part of the library proper.
func Own(function string) bool {
	if strings.HasPrefix(function, Module[:len(Module)-1]+".") {
		return true
	}
	rest, ok := strings.CutPrefix(function, Module)
	pkg, _, _ := strings.Cut(rest, ".")
	return ok && !strings.HasSuffix(pkg, "_test") && !strings.HasPrefix(pkg, "examples/")
}

func format(frames []Frame) string {
	var b strings.Builder
	for _, f := range frames {
		fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return b.String()
}

// parse is the inverse of format. It stops at a frame that was cut short.
func parse(text string) []Frame {
	var frames []Frame
	for {
		function, rest, _ := strings.Cut(text, "\n\t")
		place, rest, whole := strings.Cut(rest, "\n")
		colon := strings.LastIndexByte(place, ':')
		line, err := strconv.Atoi(place[colon+1:])
		if !whole || colon < 0 || err != nil {
			return frames
		}
		frames, text = append(frames, Frame{Function: function, File: place[:colon], Line: line}), rest
	}
}
