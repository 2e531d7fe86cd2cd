package format

import (
	"encoding/binary"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The limits of a chunk's stacks. A writer ends a chunk before it is near them.
const (
	maxStacks = 1 << 16
	maxFrames = 1 << 18 // in all of its stacks together
)

// A table gives values numbers from 0, in the order that they come, and holds their encodings.
type table[T comparable] struct {
	numbers map[T]uint64
	encoded []byte
}

// number returns the value's number. If the value is new, the caller appends its encoding.
func (t *table[T]) number(value T) (n uint64, isNew bool) {
	n, known := t.numbers[value]
	if !known {
		if t.numbers == nil {
			t.numbers = map[T]uint64{}
		}
		n = uint64(len(t.numbers))
		t.numbers[value] = n
	}
	return n, !known
}

// moveTo appends the table to b, and empties it.
func (t *table[T]) moveTo(b []byte) []byte {
	b = append(binary.AppendUvarint(b, uint64(len(t.numbers))), t.encoded...)
	clear(t.numbers)
	t.encoded = t.encoded[:0]
	return b
}

// A stackEncoder holds the stacks of one chunk.
type stackEncoder struct {
	names  table[string] // of functions and files
	frames table[stack.Frame]
	stacks table[*stack.Stack]
	weight int // toward the chunk's size, beside the bytes of names and frames
}

// add returns the stack's number from 1, or 0 for nil.
func (e *stackEncoder) add(s *stack.Stack) uint64 {
	if s == nil {
		return 0
	}
	n, isNew := e.stacks.number(s)
	if isNew {
		e.stacks.encoded = binary.AppendUvarint(e.stacks.encoded, uint64(len(s.Frames())))
		for _, f := range s.Frames() {
			e.stacks.encoded = binary.AppendUvarint(e.stacks.encoded, e.addFrame(f))
		}
		e.weight += 2*ChunkSize/maxStacks + len(s.Frames())*2*ChunkSize/maxFrames
	}
	return n + 1
}

func (e *stackEncoder) addFrame(f stack.Frame) uint64 {
	n, isNew := e.frames.number(f)
	if isNew {
		for _, part := range [...]uint64{e.addName(f.Function), e.addName(f.File), uint64(f.Line)} {
			e.frames.encoded = binary.AppendUvarint(e.frames.encoded, part)
		}
	}
	return n
}

func (e *stackEncoder) addName(name string) uint64 {
	n, isNew := e.names.number(name)
	if isNew {
		e.names.encoded = appendText(e.names.encoded, name[:min(len(name), maxText)])
	}
	return n
}

func (e *stackEncoder) size() int { return len(e.names.encoded) + len(e.frames.encoded) + e.weight }

// moveTo appends the three tables to b, and empties them.
func (e *stackEncoder) moveTo(b []byte) []byte {
	e.weight = 0
	return e.stacks.moveTo(e.frames.moveTo(e.names.moveTo(b)))
}

func (d *decoder) readStacks(b *cursor) {
	names := make([]string, d.count(b, 2*maxFrames))
	for i := range names {
		names[i] = string(d.bytes(b, maxText))
	}
	frames := make([]stack.Frame, d.count(b, maxFrames))
	for i := range frames {
		frames[i] = stack.Frame{Function: lookUp(d, b, names), File: lookUp(d, b, names), Line: int(d.uvarint(b))}
	}
	d.stacks = make([]*stack.Stack, d.count(b, maxStacks))
	allowed := maxFrames
	for i := range d.stacks {
		calls := make([]stack.Frame, d.count(b, min(allowed, maxDepth)))
		allowed -= len(calls)
		for j := range calls {
			calls[j] = lookUp(d, b, frames)
		}
		d.stacks[i] = stack.FromFrames(calls)
	}
}

// maxDepth bounds one stack's frames. Each return address stands for a few, where calls were inlined.
const maxDepth = 32 * stack.MaxAddresses

// lookUp reads a number, and returns that item of a table.
func lookUp[T any](d *decoder, b *cursor, items []T) (item T) {
	if n := d.uvarint(b); n < uint64(len(items)) {
		return items[n]
	}
	d.bad = true
	return item
}
