package event

import (
	"reflect"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/stack"
)

// Describe returns the schema of a struct of the library's, without defining a kind.
func Describe(name string, t reflect.Type) *Schema {
	schema, err := newSchema(name, t)
	if err != nil {
		panic(err)
	}
	return &schema
}

// Decode stores a record's fields in the struct at p, which s describes. Fields are matched by name, so
// that another release's record reads too: one that it lacks, or has with another type, stays zero.
// The strings share the record's memory.
func (s *Schema) Decode(r Record, p unsafe.Pointer) {
	recorded := r.Schema().Fields
	for i := range s.Fields {
		want := &s.Fields[i]
		var have *Field
		if i < len(recorded) && recorded[i].Name == want.Name {
			have = &recorded[i]
		} else {
			have = r.Find(want.Name)
		}
		if have != nil && have.Type == want.Type {
			store(unsafe.Add(p, want.offset), want.source, r, have)
		}
	}
}

// store handles the Go types that the library's own structs use.
func store(to unsafe.Pointer, kind reflect.Kind, r Record, f *Field) {
	switch kind {
	case reflect.String:
		*(*string)(to) = r.Text(f)
	case reflect.Pointer:
		*(**stack.Stack)(to) = r.StackField(f)
	case reflect.Bool:
		*(*bool)(to) = r.Int(f) != 0
	case reflect.Int:
		*(*int)(to) = int(r.Int(f))
	case reflect.Int64, reflect.Uint64:
		*(*int64)(to) = r.Int(f)
	default:
		panic("event: no decoder for a field of kind " + kind.String())
	}
}
