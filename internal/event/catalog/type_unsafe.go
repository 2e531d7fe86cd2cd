// Package catalog is the library's own events: their fields, how they are emitted and decoded, and
// how those of one stop are put back together. docs/events.md describes each field.
package catalog

import (
	"context"
	"reflect"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

var names = map[string]bool{}

// Is reports whether name is that of a built-in event.
func Is(name string) bool { return names[name] }

// A Decoder reads the records of one built-in event, live or from a file.
type Decoder[T any] struct {
	Name   string
	schema *event.Schema
}

func describe[T any](name string) Decoder[T] {
	names[name] = true
	return Decoder[T]{name, event.Describe(name, reflect.TypeFor[T]())}
}

// Is reports whether r is one of these events.
func (d Decoder[T]) Is(r event.Record) bool { return r.Schema().Name == d.Name }

// Decode returns the fields of a record that is one of these events. Their strings pin the record's memory.
func (d Decoder[T]) Decode(r event.Record) (fields T) {
	d.schema.Decode(r, unsafe.Pointer(&fields))
	return fields
}

// A Type is like events.Type, but is given its times: the library reads the clock
// for its own needs, and emits once nobody is held.
type Type[T any] struct {
	Decoder[T]
	*event.Kind
}

func define[T any](name string, class event.Class, defaults event.Setting) Type[T] {
	return Type[T]{describe[T](name), event.Define(name, reflect.TypeFor[T](), class, defaults, nil)}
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

// EmitNow records an instant, which no threshold applies to.
func (t Type[T]) EmitNow(ctx context.Context, fields T) { t.Instant(ctx, unsafe.Pointer(&fields)) }

// EmitTo records an instant in one sink and its twin, whatever their settings.
func (t Type[T]) EmitTo(sink *event.Sink, fields T) { sink.Emit(t.Kind, unsafe.Pointer(&fields)) }

// Record returns an event that is in no sink.
func (t Type[T]) Record(ctx context.Context, start, end time.Time, fields T) event.Record {
	return t.Kind.Record(ctx, start, end, unsafe.Pointer(&fields))
}

// A Source gives a periodic event to one subscriber. last is set when it stops.
type Source[T any] func(emit Emit[T], last bool)

// An Emit records one event for a Source's subscriber. It may be kept, and called
// from any goroutine.
type Emit[T any] func(start, end clock.Ticks, where *stack.Stack, fields T)

// Periodic defines a periodic event, in the package that takes its samples. open is called for each
// subscriber, and may return nil.
func Periodic[T any](name string, class event.Class, defaults event.Setting, open func() Source[T]) Type[T] {
	return Type[T]{describe[T](name), event.Define(name, reflect.TypeFor[T](), class, defaults, func() event.Source {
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
