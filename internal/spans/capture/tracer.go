package capture

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
)

type tracer struct {
	embedded.Tracer
	provider  *Provider
	scope     instrumentation.Scope
	ofHost    atomic.Pointer[hostTracer]
	replaying atomic.Pointer[trace.Tracer]
}

// replayingTracer returns the tracer's counterpart in the SDK that replays.
func (t *tracer) replayingTracer() trace.Tracer {
	if t.replaying.Load() == nil {
		t.replaying.Store(new(t.counterpart(t.provider.sdk.replaying)))
	}
	return *t.replaying.Load()
}

// Start implements [trace.Tracer].
func (t *tracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if ctx == nil {
		ctx = context.Background()
	}
	p := t.provider
	h := p.currentHost()
	if p.closed.Load() || h.comesBack(ctx, name) || p.followed.Load().comesBack(ctx, name) {
		return t.startUncaptured(ctx, h, name, options)
	}
	config := trace.NewSpanStartConfig(options...)
	var parent trace.SpanContext
	var ownParent *span
	if !config.NewRoot() {
		parent, ownParent = parentIn(ctx)
	}
	s := t.newSpan(ctx, name, parent, ownParent)
	s.kind, s.attributes = uint8(trace.ValidateSpanKind(config.SpanKind())), config.Attributes()
	switch {
	case h.provider == nil:
		s.makeLocal(parent)
	case p.sdk != nil && p.sdk.sampler != nil:
		s.decide(parent, &config, options)
	default:
		handoff := &handoff{to: h}
		s.startInHost(handoff, options)
		s.sc = s.inner.SpanContext()
		if !s.sc.IsValid() || s.sc.SpanID() == trace.SpanContextFromContext(handoff).SpanID() { // the host's provider does nothing
			s.makeLocal(parent)
		}
	}
	s.begin(&config)
	return (*spanContext)(s), s.inContext
}

// makeLocal gives ids to a span that the host gives none.
func (s *span) makeLocal(parent trace.SpanContext) {
	traceID, spanID := newIDs(s.context, randomIDs{}, parent.TraceID())
	s.sc = trace.NewSpanContext(trace.SpanContextConfig{TraceID: traceID, SpanID: spanID, TraceFlags: parent.TraceFlags(), TraceState: parent.TraceState()})
	s.inContext = localSpan{s}
	if s.parent == nil {
		s.request.propagates = len(otel.GetTextMapPropagator().Fields()) > 0
	}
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

// newIDs returns the ids of a new span in a trace, or in a new trace if that is not valid.
func newIDs(ctx context.Context, ids sdktrace.IDGenerator, in trace.TraceID) (trace.TraceID, trace.SpanID) {
	if in.IsValid() {
		return in, ids.NewSpanID(ctx, in)
	}
	return ids.NewIDs(ctx)
}

// decide asks the host's id generator and sampler, as the SDK does, and starts the SDK's span unless it is dropped.
func (s *span) decide(parent trace.SpanContext, config *trace.SpanConfig, options []trace.SpanStartOption) {
	sdk, ctx := s.tracer.provider.sdk, s.context
	if config.NewRoot() {
		ctx = trace.ContextWithSpanContext(ctx, parent)
	}
	traceID, spanID := newIDs(ctx, sdk.ids, parent.TraceID())
	result := sdk.sampler.ShouldSample(sdktrace.SamplingParameters{
		ParentContext: ctx, TraceID: traceID, Name: s.name, Kind: config.SpanKind(), Attributes: config.Attributes(), Links: config.Links(),
	})
	s.sc = trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: traceID, SpanID: spanID, TraceState: result.Tracestate,
		TraceFlags: parent.TraceFlags().WithSampled(result.Decision == sdktrace.RecordAndSample),
	})
	if len(result.Attributes) > 0 {
		s.attributes = slices.Concat(result.Attributes, s.attributes)
	}
	if result.Decision != sdktrace.Drop {
		s.startInHost(&handoff{to: s.tracer.provider.given, decided: true, ids: s.sc, result: result}, options)
	}
}

// startInHost starts the host's own span, to which s then passes on all that it is told.
func (s *span) startInHost(h *handoff, options []trace.SpanStartOption) {
	h.Context = s.context
	if s.parent != nil && s.parent.sc.SpanID() == s.parentID {
		h.parent = s.parent.inner
	}
	s.context, s.inner = h.start(s.tracer.tracerOf(h.to), s.name, options)
	if readable, ok := s.inner.(sdktrace.ReadWriteSpan); ok {
		s.inContext = &readableSpan{s, readable}
	}
}

// begin finishes the start of a span that has its ids.
func (s *span) begin(config *trace.SpanConfig) {
	p := s.tracer.provider
	s.exportable = p.sdk != nil && !s.sc.IsSampled() && s.request.admit(s)
	if !s.exportable {
		s.attributes = slices.DeleteFunc(s.attributes, func(a attribute.KeyValue) bool { return !p.safe.has(a.Key) })
	}
	s.startAttributes = int32(len(s.attributes))
	if given := config.Timestamp(); !given.IsZero() {
		s.more().start = given
	} else if p.fakeTime {
		s.more().start = time.Now()
	}
	s.place = p.open.add(s)
	if s.exportable {
		s.grow(len(s.name) + sizeOf(s.attributes))
		for _, link := range config.Links() {
			s.keepLink(link)
		}
	}
}
