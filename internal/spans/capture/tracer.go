package capture

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
)

type tracer struct {
	embedded.Tracer
	provider *Provider
	scope    instrumentation.Scope
	ofHost   atomic.Pointer[hostTracer]
	told     atomic.Pointer[trace.Tracer]
}

// toldTracer returns the tracer's counterpart in the SDK that is told its decisions.
func (t *tracer) toldTracer() trace.Tracer {
	if t.told.Load() == nil {
		t.told.Store(new(t.counterpart(t.provider.sdk.told)))
	}
	return *t.told.Load()
}

// Start implements [trace.Tracer].
func (t *tracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if ctx == nil {
		ctx = context.Background()
	}
	p := t.provider
	h := p.currentHost()
	if p.closed.Load() || p.comesBack(ctx, h) {
		return t.startUncaptured(ctx, name, options)
	}
	config := trace.NewSpanStartConfig(options...)
	var parent trace.SpanContext
	var ownParent *span
	if !config.NewRoot() {
		parent, ownParent = parentIn(ctx)
	}
	s := t.newSpan(ctx, name, parent, ownParent)
	s.kind, s.attributes = trace.ValidateSpanKind(config.SpanKind()), config.Attributes()
	switch {
	case h.provider == nil:
		s.sc = newIDs(ctx, randomIDs{}, parent).WithTraceState(parent.TraceState())
		s.inContext = localSpan{s}
	case p.sdk != nil && p.sdk.sampler != nil:
		s.decide(parent, &config, options)
	default:
		s.startInHost(new(handoff), t.tracerOf(h), options)
		s.sc = s.inner.SpanContext()
		if !s.sc.IsValid() || s.sc.SpanID() == parent.SpanID() { // the host's provider does nothing
			s.sc = newIDs(ctx, randomIDs{}, parent).WithTraceState(parent.TraceState())
			s.inContext = localSpan{s}
		}
	}
	s.begin(&config)
	if _, local := s.inContext.(localSpan); local {
		return (*spanContext)(s), s
	}
	return (*spanContext)(s), s.inContext
}

// parentIn returns the span in ctx. own is that span if it is ours, or else the nearest of ours in its trace, or nil.
func parentIn(ctx context.Context) (parent trace.SpanContext, own *span) {
	found := trace.SpanFromContext(ctx)
	if s, ok := found.(*span); ok {
		return s.sc, s
	}
	if s, ok := found.(interface{ own() *span }); ok {
		return s.own().sc, s.own()
	}
	parent = found.SpanContext()
	if parent.IsValid() && !parent.IsRemote() {
		if s, _ := ctx.Value(ownSpanKey{}).(*span); s != nil && s.sc.TraceID() == parent.TraceID() {
			return parent, s
		}
	}
	return parent, nil
}

func (t *tracer) newSpan(ctx context.Context, name string, parent trace.SpanContext, ownParent *span) (s *span) {
	if ownParent != nil && ownParent.tracer.provider == t.provider {
		s = &span{request: ownParent.request, parent: ownParent}
	} else {
		r := &request{parent: parent}
		s, r.root.request = &r.root, r
	}
	s.tracer, s.context, s.name, s.parentID, s.inContext = t, ctx, name, parent.SpanID(), s
	s.goroutine, s.began = goroutine.ID(), clock.Now()
	return s
}

// newIDs returns the context of a new span, with its parent's flags.
func newIDs(ctx context.Context, ids sdktrace.IDGenerator, parent trace.SpanContext) trace.SpanContext {
	c := trace.SpanContextConfig{TraceID: parent.TraceID(), TraceFlags: parent.TraceFlags()}
	if c.TraceID.IsValid() {
		c.SpanID = ids.NewSpanID(ctx, c.TraceID)
	} else {
		c.TraceID, c.SpanID = ids.NewIDs(ctx)
	}
	return trace.NewSpanContext(c)
}

// decide asks the host's id generator and sampler, as the SDK does, and starts the SDK's span unless it is dropped.
func (s *span) decide(parent trace.SpanContext, config *trace.SpanConfig, options []trace.SpanStartOption) {
	sdk, ctx := s.tracer.provider.sdk, s.context
	if config.NewRoot() {
		ctx = trace.ContextWithSpanContext(ctx, parent)
	}
	ids := newIDs(ctx, sdk.ids, parent)
	result := sdk.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: ctx, TraceID: ids.TraceID(), Name: s.name, Kind: config.SpanKind(), Attributes: config.Attributes(), Links: config.Links(),
	})
	s.sc = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: ids.TraceID(), SpanID: ids.SpanID(), TraceState: result.Tracestate,
		TraceFlags: parent.TraceFlags().WithSampled(result.Decision == sdktrace.RecordAndSample),
	})
	if len(result.Attributes) > 0 {
		s.attributes = slices.Concat(result.Attributes, s.attributes)
	}
	if result.Decision != sdktrace.Drop {
		s.startInHost(&handoff{decided: true, ids: s.sc, result: result}, s.tracer.toldTracer(), options)
	}
}

// startInHost starts the host's own span, to which s then passes on all that it is told.
func (s *span) startInHost(h *handoff, tracer trace.Tracer, options []trace.SpanStartOption) {
	h.Context, h.from = s.context, s.tracer.provider
	if s.parent != nil && s.parent.sc.SpanID() == s.parentID {
		h.parent = s.parent.inner
	}
	s.context, s.inner = h.start(tracer, s.name, options)
	if readable, ok := s.inner.(sdktrace.ReadWriteSpan); ok {
		s.inContext = &readableSpan{s, readable}
	}
}

// begin finishes the start of a span that has its ids.
func (s *span) begin(config *trace.SpanConfig) {
	p := s.tracer.provider
	s.exportable = p.sdk != nil && !s.sc.IsSampled() && s.request.admit(s)
	if !s.exportable {
		s.attributes = slices.DeleteFunc(s.attributes, p.safe.lacks)
	} else if links := config.Links(); len(links) > 0 {
		s.more().links = slices.Clip(links)
	}
	s.startAttributes = len(s.attributes)
	if given := config.Timestamp(); !given.IsZero() {
		s.more().start = given
	} else if p.fakeTime {
		s.more().start = time.Now()
	}
	s.place = p.open.add(s)
}
