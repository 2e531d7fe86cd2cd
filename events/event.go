package events

import (
	"iter"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
)

// An Event is one recorded span or instant. It never changes, and may be kept.
type Event struct{ record event.Record }

// Name returns the name that the event's type was defined with.
func (e Event) Name() string { return e.record.Schema().Name }

// Start returns when the event began, by the wall clock.
func (e Event) Start() time.Time { return e.record.Start() }

// Duration returns how long the event lasted; zero for an instant.
func (e Event) Duration() time.Duration { return e.record.Duration() }

// SpanContext returns the ids, flags and tracestate of the OpenTelemetry span in the context
// that the event ended with, sampled or not. It is invalid if there was none.
func (e Event) SpanContext() trace.SpanContext { return e.record.SpanContext() }

// Stack returns where the event ended, two lines to a frame as in a traceback, or
// "" unless the subscriber's settings ask for stacks.
func (e Event) Stack() string { return e.record.Stack().String() }

// Worker returns the name of the worker that the event is of, or "". For the user's
// events that is the worker whose Context they ended with.
func (e Event) Worker() string { return e.record.Worker().Name }

// Field returns the value of a field, by its name in snake_case or in Go: a bool,
// int64, uint64, float64, string, [time.Duration] or [time.Time] (in UTC).
func (e Event) Field(name string) (any, bool) {
	r := e.record
	if f := r.Find(name); f != nil {
		return r.Value(f), true
	}
	if f := r.Find(event.SnakeCase(name)); f != nil {
		return r.Value(f), true
	}
	return nil, false
}

// Fields yields the name and value of each field, in the struct's order.
func (e Event) Fields() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		r := e.record
		for _, f := range r.Schema().Fields {
			if !yield(f.Name, r.Value(&f)) {
				return
			}
		}
	}
}
