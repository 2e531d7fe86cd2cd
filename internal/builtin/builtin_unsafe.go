// Package builtin defines the events that the library itself emits.
package builtin

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/event"
)

// A Type is like events.Type, but is given its times: the library reads the clock
// for its own needs, and emits once nobody is held.
type Type[T any] struct{ *event.Kind }

var names = map[string]bool{}

// Is reports whether name is that of a built-in event.
func Is(name string) bool { return names[name] }

func define[T any](name string, class event.Class, defaults event.Setting) Type[T] {
	names[name] = true
	return Type[T]{event.Define(name, reflect.TypeFor[T](), class, defaults)}
}

// Emit records an interval.
func (t Type[T]) Emit(ctx context.Context, start, end clock.Ticks, fields T) {
	if t.Enabled() {
		t.Interval(ctx, start, end, unsafe.Pointer(&fields))
	}
}
