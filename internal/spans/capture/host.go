package capture

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fermata-go/fermata/internal/spans"
)

// A host is the provider that spans would go to without Fermata.
//
// OpenTelemetry binds a tracer that is taken from the global too early to the first provider that is
// ever set there. If that is ours, such tracers must still reach a provider that the host sets later.
// So a provider that was given no host, or has been closed, follows the global.
type host struct {
	provider  trace.TracerProvider // nil if there is none
	wasGlobal bool                 // it is made the global again at Close
	mayWrap   bool                 // it is not the SDK, so it may pass its spans on to ours
	wraps     atomic.Bool          // it has been seen to
}

func newHost(provider trace.TracerProvider) *host {
	_, isSDK := provider.(*sdktrace.TracerProvider)
	return &host{provider: provider, mayWrap: !isSDK}
}

// is reports whether provider is the host's. Two of a type that cannot be compared are taken to be one.
func (h *host) is(provider trace.TracerProvider) bool {
	t := reflect.TypeOf(provider)
	return t == reflect.TypeOf(h.provider) && (!t.Comparable() || provider == h.provider)
}

// IsUnset reports whether a provider is the stand-in that the global holds until one is set.
func IsUnset(provider trace.TracerProvider) bool {
	t := reflect.TypeOf(provider)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global"
}

func chooseHost(given trace.TracerProvider) *host {
	global := otel.GetTracerProvider()
	if given == nil || IsUnset(given) {
		given = global
	}
	if _, ours := given.(*Provider); ours || IsUnset(given) {
		return new(host)
	}
	h := newHost(given)
	h.wasGlobal = h.is(global)
	return h
}

func (p *Provider) currentHost() *host {
	if p.given.provider != nil && !p.closed.Load() || !p.started.Load() {
		return p.given
	}
	h, global := p.followed.Load(), otel.GetTracerProvider()
	if global != trace.TracerProvider(p) && (h == nil || !h.is(global)) {
		h = newHost(global)
		p.followed.Store(h)
		p.watchForBypass(global)
	}
	if h == nil || h.wraps.Load() {
		return p.given
	}
	return h
}

func (p *Provider) restoreGlobal() {
	if p.given.wasGlobal && otel.GetTracerProvider() == trace.TracerProvider(p) {
		otel.SetTracerProvider(p.given.provider)
	}
}

// A hostTracer is one scope's tracer of one host.
type hostTracer struct {
	host   *host
	tracer trace.Tracer
}

// tracerOf returns the tracer's counterpart in h, which has a provider.
func (t *tracer) tracerOf(h *host) trace.Tracer {
	cached := t.ofHost.Load()
	if cached == nil || cached.host != h {
		cached = &hostTracer{h, t.counterpart(h.provider)}
		t.ofHost.Store(cached)
	}
	return cached.tracer
}

func (t *tracer) counterpart(provider trace.TracerProvider) trace.Tracer {
	return provider.Tracer(t.scope.Name, trace.WithInstrumentationVersion(t.scope.Version), trace.WithSchemaURL(t.scope.SchemaURL),
		trace.WithInstrumentationAttributeSet(t.scope.Attributes))
}

// A handoff is the context in which the host's tracer is asked for a span.
type handoff struct {
	context.Context
	to     *host       // nil if it is the SDK that replays
	name   string      // of the span
	depth  int         // how many other handoffs were active, if the host may wrap ours
	parent trace.Span  // the host's own span for the parent, or nil to leave the context's
	active atomic.Bool // the host's Start has yet to return

	// What the SDK's sampler and id generator are to answer, if decided is set.
	decided bool
	ids     trace.SpanContext
	result  sdktrace.SamplingResult
}

type handoffKey struct{}

func (h *handoff) Value(key any) any {
	switch {
	case key == spanKey && h.parent != nil:
		return h.parent
	case key == handoffKey{}:
		return h
	}
	return h.Context.Value(key)
}

func (h *handoff) start(tracer trace.Tracer, name string, options []trace.SpanStartOption) (context.Context, trace.Span) {
	h.name = name
	if h.to != nil && h.to.mayWrap {
		if outer := activeHandoff(h.Context); outer != nil {
			h.depth = outer.depth + 1
		}
	}
	h.active.Store(true)
	defer h.active.Store(false)
	return tracer.Start(h, name, options...)
}

// activeHandoff returns the handoff of the Start that ctx is being used in, or nil.
func activeHandoff(ctx context.Context) *handoff {
	if h, _ := ctx.Value(handoffKey{}).(*handoff); h != nil && h.active.Load() {
		return h
	}
	return nil
}

// maxDepth ends the circle through a wrapper that renames spans.
const maxDepth = 4

// comesBack reports whether h has been handed the span, and is now passing it on to the provider that
// it wraps. A span with another name is one that a processor starts. h may be nil.
func (h *host) comesBack(ctx context.Context, name string) bool {
	if h == nil || !h.mayWrap {
		return false
	}
	outer := activeHandoff(ctx)
	back := outer != nil && outer.to == h && (outer.name == name || outer.depth >= maxDepth)
	if back {
		h.wraps.Store(true)
	}
	return back
}

// startUncaptured starts a span of the host's alone.
func (t *tracer) startUncaptured(ctx context.Context, h *host, name string, options []trace.SpanStartOption) (context.Context, trace.Span) {
	p := t.provider
	// A span that a wrapper hands to a closed provider must not go back to the global, where it came from.
	if h.comesBack(ctx, name) || p.closed.Load() && activeHandoff(ctx) != nil {
		h = p.given
	}
	if h.provider == nil || h.comesBack(ctx, name) {
		return noop.Tracer{}.Start(ctx, name, options...)
	}
	return (&handoff{Context: ctx, to: h}).start(t.tracerOf(h), name, options)
}

// A bridgeProvider is the host's provider, but that it samples what the bridge must have kept, where it can.
type bridgeProvider struct {
	embedded.TracerProvider
	provider *Provider
}

func (b bridgeProvider) ExportsLate() bool { return b.provider.sdk != nil }

func (b bridgeProvider) TakeExported() map[trace.SpanID]string {
	return b.provider.exporter.takeLatest()
}

func (b bridgeProvider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	return bridgeTracer{tracer: b.provider.Tracer(name, options...).(*tracer)}
}

type bridgeTracer struct {
	embedded.Tracer
	tracer *tracer
}

func (b bridgeTracer) Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if b.tracer.provider.sdk != nil && spans.Keep(ctx) {
		return b.tracer.replayingTracer().Start(ctx, name, options...)
	}
	return b.tracer.startUncaptured(ctx, b.tracer.provider.currentHost(), name, options)
}
