package event

import (
	"math"
	"reflect"
	"time"
	"unicode/utf8"
	"unsafe"
)

// A record is a sequence of 64-bit words:
//
//	header   kind id<<32 | flags<<24 | length in words
//	start    ticks
//	end      ticks
//	body     a word per field (two for a time), then the strings' bytes;
//	         a string's word is its byte offset in the body<<32 | its length
//	worker   its name's bytes, a string's word for them, and its id, if flagWorker
//	stack    a stack.ID, if flagStack
//	span     trace id and span id, if flagSpan
const (
	headerWords = 3
	spanWords   = 3
	lengthMask  = 1<<24 - 1

	flagSpan    = 1 << 24
	flagStack   = 1 << 25
	flagSampled = 1 << 26
	flagRandom  = 1 << 27
	flagWorker  = 1 << 28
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
	if len(s.strings) == 0 {
		return s.words
	}
	return s.words + (s.textBytes(p, s.textLimit(p))+7)/8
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
	used, limit := 8*s.words, s.textLimit(p)
	for i := range s.Fields {
		f := &s.Fields[i]
		at := unsafe.Add(p, f.offset)
		switch f.Type {
		case String:
			body[f.Word] = putText(body, used, *(*string)(at), limit)
			used += int(uint32(body[f.Word]))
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
