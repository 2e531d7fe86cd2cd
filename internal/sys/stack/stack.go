// Package stack captures call stacks cheaply, and names their frames only when someone reads them.
//
// There is no table of stacks, because any table fills. A [Stack] is an ordinary value that lives
// as long as something refers to it, and an event carries its own return addresses.
package stack

import (
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
)

const (
	// MaxDepth is how many frames of the caller's stack are captured, innermost first.
	MaxDepth = 64
	// MaxAddresses bounds any stack of this process. It is the depth of Go's own profiles.
	MaxAddresses = 128
)

// A Trim says which innermost frames a stack leaves out.
type Trim uint8

// The trims.
const (
	TrimNothing   Trim = iota // a CPU sample
	TrimLibrary               // the calls by which this library captured the stack
	TrimScheduler             // the calls by which Go parked or preempted the goroutine
)

// A Stack is a sequence of calls, innermost first. It is immutable, and nil is no stack.
type Stack struct {
	addresses []uintptr // nil if the stack was read from a file
	trim      Trim
	frames    atomic.Pointer[[]Frame] // made on first use
	text      atomic.Pointer[string]  // made on first use
}

// recent spares a stack that comes again an allocation and the naming of its frames. A stack has
// two places here, and takes one from an older stack if both are in use.
var recent [1 << 11]atomic.Pointer[Stack]

// Here returns the calling goroutine's stack. It allocates only for one that has not come lately.
func Here() *Stack {
	var addresses [MaxDepth]uintptr
	return FromAddresses(addresses[:Walk(addresses[:])], TrimLibrary)
}

// FromAddresses returns the stack with the given return addresses, which it copies.
func FromAddresses(addresses []uintptr, trim Trim) *Stack {
	addresses = addresses[:min(len(addresses), MaxAddresses)]
	var hash uint64
	for _, address := range addresses {
		hash = bits.RotateLeft64(hash, 7) + uint64(address)
	}
	index := (hash * 0x9e3779b97f4a7c15 >> 40) % uint64(len(recent))
	first, second := &recent[index], &recent[index^1]
	for _, place := range [...]*atomic.Pointer[Stack]{first, second} {
		if s := place.Load(); s != nil && s.trim == trim && slices.Equal(s.addresses, addresses) {
			return s
		}
	}
	s := &Stack{addresses: append([]uintptr(nil), addresses...), trim: trim}
	if older := first.Swap(s); older != nil {
		second.Store(older)
	}
	return s
}

// FromFrames returns a stack that another process captured. It keeps frames.
func FromFrames(frames []Frame) *Stack {
	s := new(Stack)
	s.frames.Store(&frames)
	return s
}

// FromText returns the stack that prints as text, even if its last frame was cut short.
func FromText(text string) *Stack {
	s := FromFrames(parse(text))
	s.text.Store(&text)
	return s
}

// Addresses returns what [FromAddresses] was given. The caller must not change them.
func (s *Stack) Addresses() ([]uintptr, Trim) {
	if s == nil {
		return nil, TrimNothing
	}
	return s.addresses, s.trim
}

// Trimmed returns a stack of this process with another trim.
func (s *Stack) Trimmed(trim Trim) *Stack { return FromAddresses(s.addresses, trim) }

// Frames returns the calls, with a frame for each inlined one. The caller must not change them.
func (s *Stack) Frames() []Frame {
	if s == nil {
		return nil
	}
	if frames := s.frames.Load(); frames != nil {
		return *frames
	}
	frames := Name(s.addresses)
	for len(frames) > 1 && s.trim.leavesOut(frames[0]) {
		frames = frames[1:]
	}
	s.frames.Store(&frames)
	return frames
}

func (t Trim) leavesOut(f Frame) bool {
	return t == TrimLibrary && Own(f.Function) || t == TrimScheduler && strings.HasPrefix(f.Function, "runtime.")
}

// String gives each frame two lines, as a Go traceback does.
func (s *Stack) String() string {
	if s == nil {
		return ""
	}
	if text := s.text.Load(); text != nil {
		return *text
	}
	text := format(s.Frames())
	s.text.Store(&text)
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (s *Stack) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Culprit returns the stack's [Culprit].
func (s *Stack) Culprit() string { return Culprit(s.Frames()) }
