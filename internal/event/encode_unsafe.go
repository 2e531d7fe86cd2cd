package event

import (
	"math"
	"reflect"
	"time"
	"unicode/utf8"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A record is a sequence of 64-bit words:
//
//	header   kind id<<32 | flags<<24 | length in words
//	start    ticks
//	end      ticks
//	body     a word per field (two for a time), the stacks' addresses, then the strings' bytes
//	worker   its name's bytes, a string's word for them, and its id, if flagWorker
//	stack    its addresses, and a stack's word for them, if flagStack
//	state    the tracestate's bytes, and a string's word for them, if flagState
//	span     trace id and span id, if flagSpan
//	id       the ID that the record has in the ring, if flagID
//
// A string's word is its byte offset in the body<<32 | its length. A stack's word is its word
// offset<<32 | its trim<<16 | its length; or, in a record from a file, its place in Schema.Stacks.
const (
	headerWords = 3
	spanWords   = 3
	lengthMask  = 1<<24 - 1

	flagSpan    = 1 << 24
	flagStack   = 1 << 25
	flagSampled = 1 << 26
	flagRandom  = 1 << 27
	flagRemote  = 1 << 28
	flagWorker  = 1 << 29
	flagState   = 1 << 30
	flagID      = 1 << 31

	spanFlags = flagSampled | flagRandom | flagRemote
)

const (
	// MaxString is how many bytes of a string are kept.
	MaxString = 4 << 10
	// CutMark follows what is kept of a longer string.
	CutMark = "…"
	// maxStrings is how many strings of that length leave room in a block for the rest of a record.
	maxStrings = 14
)

// kept returns the part of s that is recorded, which never ends inside a character.
func kept(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	n := limit
	for n > limit-utf8.UTFMax+1 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// Cut returns s, or if that is longer than limit, its start and CutMark in at most limit bytes.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return kept(s, limit-len(CutMark)) + CutMark
}

// textLimit returns how many bytes are kept of each string of the struct at p.
func (s *Schema) textLimit(p unsafe.Pointer) int {
	if len(s.strings) > maxStrings && s.textBytes(p, MaxString) > maxStrings*MaxString {
		return maxStrings * MaxString / len(s.strings)
	}
	return MaxString
}

func (s *Schema) textBytes(p unsafe.Pointer, limit int) (n int) {
	for _, offset := range s.strings {
		n += room(*(*string)(unsafe.Add(p, offset)), limit)
	}
	return n
}

// bodyWords returns the room that the struct at p needs.
func (s *Schema) bodyWords(p unsafe.Pointer) int {
	if len(s.strings)+len(s.stacks) == 0 {
		return s.words
	}
	return s.words + s.addressWords(p) + (s.textBytes(p, s.textLimit(p))+7)/8
}

func (s *Schema) addressWords(p unsafe.Pointer) (n int) {
	for _, offset := range s.stacks {
		addresses, _ := (*(**stack.Stack)(unsafe.Add(p, offset))).Addresses()
		n += len(addresses)
	}
	return n
}

// putStack writes addresses at a word offset in body, and returns the stack's word.
func putStack(body []uint64, offset int, addresses []uintptr, trim stack.Trim) uint64 {
	for i, address := range addresses {
		body[offset+i] = uint64(address)
	}
	return uint64(offset)<<32 | uint64(trim)<<16 | uint64(len(addresses))
}

// room returns how many bytes putText may write.
func room(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	return limit + len(CutMark)
}

// putText writes text at a byte offset in body, and returns its word.
func putText(body []uint64, offset int, text string, limit int) uint64 {
	bytes := asBytes(body)[offset:]
	n := copy(bytes, kept(text, limit))
	if n < len(text) {
		n += copy(bytes[n:], CutMark)
	}
	return uint64(offset)<<32 | uint64(n)
}

// encode writes the struct at p to body, whose length came from bodyWords.
func (s *Schema) encode(body []uint64, p unsafe.Pointer) {
	stackAt, textAt, limit := s.words, 8*(s.words+s.addressWords(p)), s.textLimit(p)
	for i := range s.Fields {
		f := &s.Fields[i]
		at := unsafe.Add(p, f.offset)
		switch f.Type {
		case String:
			body[f.Word] = putText(body, textAt, *(*string)(at), limit)
			textAt += int(uint32(body[f.Word]))
		case Stack:
			addresses, trim := (*(**stack.Stack)(at)).Addresses()
			body[f.Word] = putStack(body, stackAt, addresses, trim)
			stackAt += len(addresses)
		case Time:
			t := (*time.Time)(at)
			body[f.Word], body[f.Word+1] = uint64(t.Unix()), uint64(t.Nanosecond())
		default:
			body[f.Word] = widen(f.source, at)
		}
	}
}

func widen(kind reflect.Kind, p unsafe.Pointer) uint64 {
	switch kind {
	case reflect.Bool, reflect.Uint8:
		return uint64(*(*uint8)(p))
	case reflect.Uint16:
		return uint64(*(*uint16)(p))
	case reflect.Uint32:
		return uint64(*(*uint32)(p))
	case reflect.Uint, reflect.Uintptr:
		return uint64(*(*uint)(p))
	case reflect.Int8:
		return uint64(*(*int8)(p))
	case reflect.Int16:
		return uint64(*(*int16)(p))
	case reflect.Int32:
		return uint64(*(*int32)(p))
	case reflect.Int:
		return uint64(*(*int)(p))
	case reflect.Float32:
		return math.Float64bits(float64(*(*float32)(p)))
	default:
		return *(*uint64)(p)
	}
}

func asBytes(words []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}

// text returns the string that word points to. It shares body, which never changes.
func text(body []uint64, word uint64) string {
	b := asBytes(body)[word>>32:][:uint32(word)]
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// body returns what follows the record's head.
func (r Record) body() []uint64 { return unsafe.Slice(r.head, *r.head&lengthMask+1)[1:] }
