package event

import (
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// The limits of a type.
const (
	MaxFields = 64
	MaxName   = 255 // bytes, of a type's name or a field's
)

// A FieldType is the type that a field's value has once recorded.
type FieldType uint8

// The field types. Narrower numbers are widened to these.
const (
	Bool FieldType = iota + 1
	Int
	Uint
	Float
	String
	Duration
	Time
	Stack // only the library's events have one
)

// A Field describes one value of an event.
type Field struct {
	Name string
	Type FieldType

	Word   int          // where it starts in a record's body
	offset uintptr      // where it starts in the Go struct
	source reflect.Kind // its kind there
}

// A Schema names a kind of event and its fields.
type Schema struct {
	Name   string
	Fields []Field
	Index  int // small, and the same for all records of a kind from one source

	// These are nil for live records, which hold their own return addresses.
	Stacks []*stack.Stack // those that the records of one chunk of a file refer to, from 1
	Bare   *Schema        // the same schema with no stacks, which pins no chunk

	words                int       // the length of a body without its strings' bytes
	strings              []uintptr // the offsets of the string fields
	stacks               []uintptr // the offsets of the stack fields
	workerID, workerName *Field    // the fields that say who an event is of, if it has them
	flat                 bool      // the struct's memory is already a body
}

func newSchema(name string, t reflect.Type) (Schema, error) {
	s := Schema{Name: strings.Clone(name), flat: t.Align() == 8 || t.Size() == 0}
	if name == "" || len(name) > MaxName || strings.ContainsFunc(name, func(r rune) bool { return !IsNameRune(r) }) {
		return s, fmt.Errorf("a name is made of letters, digits and %q, and has at most %d bytes", namePunctuation, MaxName)
	}
	if t.Kind() != reflect.Struct || t == reflect.TypeFor[time.Time]() {
		return s, fmt.Errorf("%v is not a struct of fields", t)
	}
	goNames := map[string]string{}
	for sf := range t.Fields() {
		if sf.Name == "_" {
			continue
		}
		f := Field{Name: SnakeCase(sf.Name), Type: fieldType(sf.Type), offset: sf.Offset, source: sf.Type.Kind()}
		if f.Type == 0 {
			return s, fmt.Errorf("field %s has type %v; use a boolean, integer, float, string, time.Duration or time.Time", sf.Name, sf.Type)
		}
		if len(f.Name) > MaxName {
			return s, fmt.Errorf("field %.40s... has a name of more than %d bytes", sf.Name, MaxName)
		}
		if other, ok := goNames[f.Name]; ok {
			return s, fmt.Errorf("fields %s and %s would both be named %s", other, sf.Name, f.Name)
		}
		goNames[f.Name] = sf.Name
		s.flat = s.flat && f.Type != String && f.Type != Stack && sf.Type.Size() == 8 && sf.Offset == uintptr(8*s.words)
		s.Add(f)
		switch f.Type {
		case String:
			s.strings = append(s.strings, sf.Offset)
		case Stack:
			s.stacks = append(s.stacks, sf.Offset)
		}
	}
	if len(s.Fields) > MaxFields {
		return s, fmt.Errorf("%d fields are more than the limit of %d", len(s.Fields), MaxFields)
	}
	return s, nil
}

// Add appends a field, and gives it its place in the body.
func (s *Schema) Add(f Field) {
	f.Word = s.words
	s.Fields = append(s.Fields, f)
	if f.Name == "worker_id" && f.Type == Uint {
		s.workerID = &f
	} else if f.Name == "worker" {
		s.workerName = &f
	}
	s.words++
	if f.Type == Time {
		s.words++
	}
}

// Words returns the length of a body without its strings' bytes.
func (s *Schema) Words() int { return s.words }

const namePunctuation = "._-/"

// IsNameRune reports whether r may appear in an event's name.
func IsNameRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(namePunctuation, r)
}

// fieldType returns 0 for a type that cannot be recorded.
func fieldType(t reflect.Type) FieldType {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return Duration
	case t == reflect.TypeFor[time.Time]():
		return Time
	case t == reflect.TypeFor[*stack.Stack]():
		return Stack
	case t.Kind() == reflect.Bool:
		return Bool
	case t.Kind() == reflect.String:
		return String
	case zero.CanInt():
		return Int
	case zero.CanUint():
		return Uint
	case zero.CanFloat():
		return Float
	}
	return 0
}

// SnakeCase turns HTTPStatus into http_status, and UserIDs into user_ids.
func SnakeCase(name string) string {
	var b strings.Builder
	rs := []rune(name)
	lowerAt := func(i int) bool { return i < len(rs) && unicode.IsLower(rs[i]) }
	for i, r := range rs {
		if i > 0 && unicode.IsUpper(r) && rs[i-1] != '_' {
			plural := lowerAt(i+1) && rs[i+1] == 's' && !lowerAt(i+2)
			if !unicode.IsUpper(rs[i-1]) || lowerAt(i+1) && !plural {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
