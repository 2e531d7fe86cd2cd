// Package stack captures call stacks cheaply, keeps one copy of each, and names
// their frames only when someone reads them.
package stack

import (
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// MaxDepth is how many frames a stack keeps, innermost first.
const MaxDepth = 64

// Module prefixes the names of this library's functions.
const Module = "github.com/fermata-go/fermata/"

// maxProbes bounds the search for a place in the table. It is first exceeded when
// the table is about three quarters full; new stacks then go unrecorded.
const maxProbes = 64

// An ID names an interned stack. The zero ID is no stack.
type ID uint32

type entry struct {
	pcs   []uintptr
	whole bool
	texts atomic.Pointer[texts]
}

type texts struct{ all, culprit string }

// table is insert-only, with open addressing. An ID is an index plus one.
var table [1 << 16]atomic.Pointer[entry]

// Here interns the calling goroutine's stack. It allocates only for a new one.
func Here() ID {
	var buf [MaxDepth]uintptr
	return intern(buf[:Walk(buf[:])], false)
}

// Intern interns a sampled stack, whose innermost frames are kept even if they are the library's.
func Intern(pcs []uintptr) ID { return intern(pcs, true) }

func intern(pcs []uintptr, whole bool) ID {
	var h uint64
	for _, pc := range pcs {
		h = bits.RotateLeft64(h, 7) + uint64(pc)
	}
	h = h * 0x9e3779b97f4a7c15 >> 40
	for n := range uint64(maxProbes) {
		i := (h + n) % uint64(len(table))
		if table[i].Load() == nil {
			table[i].CompareAndSwap(nil, &entry{pcs: append([]uintptr(nil), pcs...), whole: whole})
		}
		if e := table[i].Load(); e.whole == whole && slices.Equal(e.pcs, pcs) {
			return ID(i + 1)
		}
	}
	return 0
}

// String formats the stack as [Format] does, from the user's innermost frame.
func (id ID) String() string { return id.texts().all }

// Culprit returns the stack's [Culprit].
func (id ID) Culprit() string { return id.texts().culprit }

func (id ID) texts() texts {
	if id == 0 {
		return texts{}
	}
	e := table[id-1].Load()
	if e.texts.Load() == nil {
		frames := Frames(e.pcs)
		if !e.whole {
			frames = trimOwn(frames)
		}
		e.texts.Store(&texts{Format(frames), Culprit(frames)})
	}
	return *e.texts.Load()
}

// Frames names return addresses, with a frame for each inlined call.
func Frames(pcs []uintptr) []runtime.Frame {
	var frames []runtime.Frame
	// CallersFrames expands the calls inlined at an address only if another follows.
	for it, more := runtime.CallersFrames(append(slices.Clip(pcs), 0)), true; more; {
		var f runtime.Frame
		if f, more = it.Next(); f.Function != "" && f.Function != "runtime.goexit" {
			frames = append(frames, f)
		}
	}
	return frames
}

// Own reports whether a function is part of the library proper.
func Own(function string) bool {
	rest, ok := strings.CutPrefix(function, Module)
	pkg, _, _ := strings.Cut(rest, ".")
	return ok && !strings.HasSuffix(pkg, "_test") && !strings.HasPrefix(pkg, "examples/")
}

func trimOwn(frames []runtime.Frame) []runtime.Frame {
	for len(frames) > 1 && Own(frames[0].Function) {
		frames = frames[1:]
	}
	return frames
}

// Format gives each frame two lines, as a Go traceback does.
func Format(frames []runtime.Frame) string {
	var b strings.Builder
	for _, f := range frames {
		fmt.Fprintf(&b, "%s\n\t%s:%d\n", f.Function, f.File, f.Line)
	}
	return b.String()
}

// Parse is the inverse of [Format]. It stops at a frame that was cut short.
func Parse(text string) []runtime.Frame {
	var frames []runtime.Frame
	for {
		function, rest, _ := strings.Cut(text, "\n\t")
		place, rest, whole := strings.Cut(rest, "\n")
		colon := strings.LastIndexByte(place, ':')
		line, err := strconv.Atoi(place[colon+1:])
		if !whole || colon < 0 || err != nil {
			return frames
		}
		frames, text = append(frames, runtime.Frame{Function: function, File: place[:colon], Line: line}), rest
	}
}
