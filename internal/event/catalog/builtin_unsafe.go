// Package catalog defines the events that the library itself emits.
package catalog

import (
	"context"
	"reflect"
	"unsafe"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Type is like events.Type, but is given its times: the library reads the clock
// for its own needs, and emits once nobody is held.
type Type[T any] struct{ *event.Kind }

var names = map[string]bool{event.LostName: true, CPUName: true, WallName: true}

// Is reports whether name is that of a built-in event.
func Is(name string) bool { return names[name] }

func define[T any](name string, class event.Class, defaults event.Setting) Type[T] {
	names[name] = true
	return Type[T]{event.Define(name, reflect.TypeFor[T](), class, defaults, nil)}
}

// Emit records an interval.
func (t Type[T]) Emit(ctx context.Context, start, end clock.Ticks, fields T) {
	if t.Enabled() {
		t.Interval(ctx, t.Class, start, end, unsafe.Pointer(&fields))
	}
}

// EmitAs is Emit, charged to another class than the type's own.
func (t Type[T]) EmitAs(ctx context.Context, class event.Class, start, end clock.Ticks, fields T) {
	t.Interval(ctx, class, start, end, unsafe.Pointer(&fields))
}

// Note records an instant in one sink and its twin, whatever their settings.
func (t Type[T]) Note(sink *event.Sink, fields T) { sink.Note(t.Kind, unsafe.Pointer(&fields)) }

// A Source gives a periodic event to one subscriber. last is set when it stops.
type Source[T any] func(emit Emit[T], last bool)

// An Emit records one event for a Source's subscriber. It may be kept, and called
// from any goroutine.
type Emit[T any] func(start, end clock.Ticks, where *stack.Stack, fields T)

// Periodic defines a periodic event. open is called for each subscriber, and may return nil.
func Periodic[T any](name string, class event.Class, defaults event.Setting, open func() Source[T]) Type[T] {
	names[name] = true
	return Type[T]{event.Define(name, reflect.TypeFor[T](), class, defaults, func() event.Source {
		source := open()
		if source == nil {
			return nil
		}
		return func(to *event.Emitter, last bool) {
			source(func(start, end clock.Ticks, where *stack.Stack, fields T) {
				to.Emit(start, end, where, unsafe.Pointer(&fields))
			}, last)
		}
	})}
}
