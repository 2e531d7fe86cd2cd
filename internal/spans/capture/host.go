package capture

import (
	"context"
	"errors"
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
	follows   bool                 // it was found in the global after Start, so it may itself wrap ours
}

// IsUnset reports whether a provider is the stand-in that the global holds until one is set.
func IsUnset(provider trace.TracerProvider) bool {
	t := reflect.TypeOf(provider)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global"
}

func (p *Provider) chooseHost(given trace.TracerProvider) error {
	global := otel.GetTracerProvider()
	h := &host{provider: given}
	if given == nil || IsUnset(given) {
		h.provider = global
	}
	h.wasGlobal = reflect.TypeOf(global).Comparable() && h.provider == global
	earlier, ours := h.provider.(*Provider)
	if ours && !earlier.closed.Load() {
		return errors.New("it has been started already: call Shutdown before starting it again")
	}
	if ours || IsUnset(h.provider) {
		h = new(host)
	}
	p.host.Store(h)
	return nil
}

func (p *Provider) currentHost() *host {
	h := p.host.Load()
	if h.provider != nil && !h.follows && !p.closed.Load() || !p.started.Load() {
		return h
	}
	global := otel.GetTracerProvider()
	if global == trace.TracerProvider(p) || h.follows && (!reflect.TypeOf(global).Comparable() || global == h.provider) {
		return h
	}
	next := &host{provider: global, follows: true}
	p.host.Store(next)
	p.watchForBypass(global)
	return next
}

func (p *Provider) restoreGlobal() {
	if h := p.host.Load(); h.wasGlobal && otel.GetTracerProvider() == trace.TracerProvider(p) {
		otel.SetTracerProvider(h.provider)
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
	from   *Provider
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

// comesBack reports whether a host that follows the global is calling the provider that it wraps.
func (p *Provider) comesBack(ctx context.Context, h *host) bool {
	if !h.follows {
		return false
	}
	handoff := activeHandoff(ctx)
	return handoff != nil && handoff.from == p
}

// startUncaptured starts a span of the host's alone.
func (t *tracer) startUncaptured(ctx context.Context, name string, options []trace.SpanStartOption) (context.Context, trace.Span) {
	h := t.provider.currentHost()
	if h.provider == nil || t.provider.comesBack(ctx, h) {
		return noop.Tracer{}.Start(ctx, name, options...)
	}
	return (&handoff{Context: ctx, from: t.provider}).start(t.tracerOf(h), name, options)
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
		return b.tracer.toldTracer().Start(ctx, name, options...)
	}
	return b.tracer.startUncaptured(ctx, name, options)
}
