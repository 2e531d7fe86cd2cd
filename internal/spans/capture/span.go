package capture

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A span is a [trace.Span], and as a spanContext also the context that holds it, which saves an allocation.
type span struct {
	embedded.Span

	// These do not change once Start has returned.
	context    context.Context // that it was started in, or that the host's tracer returned
	tracer     *tracer
	request    *request
	parent     *span      // the nearest of ours above it; nil for a request's root
	inner      trace.Span // the host's; nil if the host has none
	inContext  trace.Span // what its context gives
	sc         trace.SpanContext
	parentID   trace.SpanID
	began      clock.Ticks
	goroutine  uint64
	place      place
	kind       uint8 // a trace.SpanKind
	exportable bool  // it keeps all that it is told, and not only what is safe to record

	next *span // the one before it in its request; guarded by the request's lock

	mu         sync.Mutex // guards the rest, which but for queued does not change once ended is set
	ended      bool
	queued     bool
	status     codes.Code
	name       string
	attributes []attribute.KeyValue // in the order given, with any repeats
	endedAt    clock.Ticks
	details    *details // nil for most

	startAttributes int32 // how many of them it was started with
	bytes           int32 // about what it keeps for export: see grow
}

// SpanContext implements [trace.Span].
func (s *span) SpanContext() trace.SpanContext { return s.sc }

// TracerProvider implements [trace.Span].
func (s *span) TracerProvider() trace.TracerProvider { return s.tracer.provider }

// IsRecording is true until the span ends, even if it was dropped, so that instrumentation tells it everything.
func (s *span) IsRecording() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended
}

// SetName implements [trace.Span].
func (s *span) SetName(name string) {
	if s.inner != nil {
		s.inner.SetName(name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		longer := len(name) - len(s.name)
		s.name = name
		s.tracer.provider.open.rename(s.place, s.key())
		s.grow(longer)
	}
}

// SetStatus implements [trace.Span].
func (s *span) SetStatus(code codes.Code, description string) {
	if s.inner != nil {
		s.inner.SetStatus(code, description)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || code < s.status { // as in the SDK, Ok is final
		return
	}
	s.status = code
	if s.exportable && code == codes.Error {
		d := s.more()
		longer := len(description) - len(d.description)
		d.description = description
		s.grow(longer)
	}
}

// SetAttributes implements [trace.Span].
func (s *span) SetAttributes(attributes ...attribute.KeyValue) {
	if s.inner != nil {
		s.inner.SetAttributes(attributes...)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		s.addAttributes(attributes)
		if s.parent == nil && routeIn(attributes) != "" {
			s.tracer.provider.open.rename(s.place, s.key())
		}
	}
}

// AddEvent implements [trace.Span].
func (s *span) AddEvent(name string, options ...trace.EventOption) {
	if s.inner != nil {
		s.inner.AddEvent(name, options...)
	}
	if s.exportable {
		config := trace.NewEventConfig(options...)
		s.keepEvent(spanEvent{name, config.Timestamp(), config.Attributes()})
	}
}

// RecordError implements [trace.Span].
func (s *span) RecordError(err error, options ...trace.EventOption) {
	if s.inner != nil {
		s.inner.RecordError(err, options...)
	}
	if s.exportable && err != nil && s.IsRecording() {
		config := trace.NewEventConfig(options...)
		s.keepEvent(exceptionEvent(config.Timestamp(), config.Attributes(), err, err.Error(), config.StackTrace()))
	}
}

// AddLink implements [trace.Span].
func (s *span) AddLink(link trace.Link) {
	if s.inner != nil {
		s.inner.AddLink(link)
	}
	if s.exportable {
		s.keepLink(link)
	}
}

// End implements [trace.Span]. As the SDK's does, a deferred one notices a panic, and lets it go on.
func (s *span) End(options ...trace.SpanEndOption) {
	panicked, now := recover(), clock.Now()
	if panicked != nil {
		s.finish(now, options, panicked)
		if s.inner != nil {
			defer s.inner.End(options...) // so that it notices the panic too
		}
		panic(panicked)
	}
	if s.inner == nil {
		s.finish(now, options, nil)
		return
	}
	defer s.finish(now, options, nil) // even if a processor panics
	s.inner.End(options...)
}

// NotePause is called by [catalog.NotePause].
func (s *span) NotePause() { s.request.paused.Store(true) }

func (s *span) own() *span { return s }

// A readableSpan is a span whose inner one is the SDK's, which some hosts read through its context.
type readableSpan struct {
	*span
	readable
}

type readable = sdktrace.ReadOnlySpan

// SpanContext implements [trace.Span].
func (s *readableSpan) SpanContext() trace.SpanContext { return s.sc }

// A localSpan is what the host is given when it has no provider. Without Fermata such a span has the ids
// in its context, even as a new root, and those are what propagators must go on sending. With none it shows
// its own, since instrumentation may look for a valid span before it makes another. But if there is a
// propagator it shows only its trace id, for logs: that is not valid, so nothing is sent.
type localSpan struct{ *span }

// SpanContext implements [trace.Span].
func (s localSpan) SpanContext() trace.SpanContext {
	if incoming := trace.SpanContextFromContext(s.request.root.context); incoming.IsValid() {
		return incoming
	}
	if s.request.propagates {
		return trace.SpanContext{}.WithTraceID(s.sc.TraceID())
	}
	return s.sc
}

// Recorded implements [event.LocalSpan].
func (s localSpan) Recorded() trace.Span { return s.span }

type spanContext span

type ownSpanKey struct{}

// spanKey is the key that OpenTelemetry keeps the current span under.
var spanKey = func() any {
	spy := &keySpy{Context: context.Background()}
	trace.SpanFromContext(spy)
	return spy.key
}()

type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}

func (c *spanContext) Deadline() (time.Time, bool) { return c.context.Deadline() }
func (c *spanContext) Done() <-chan struct{}       { return c.context.Done() }
func (c *spanContext) Err() error                  { return c.context.Err() }

// String keeps a context that is printed from showing the span's fields.
func (c *spanContext) String() string { return "context with span " + c.sc.SpanID().String() }

func (c *spanContext) Value(key any) any {
	switch key {
	case spanKey:
		return c.inContext
	case ownSpanKey{}:
		return (*span)(c)
	}
	return c.context.Value(key)
}
