package capture

import (
	"context"
	"log/slog"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
)

// A bypassProcessor records the spans that reach a global SDK without passing through the provider.
// Their tracers were taken from that SDK while it was the global, or from the global before it was
// set, and nothing can bind them again. The SDK shows a processor only the spans that it samples.
type bypassProcessor struct {
	provider *Provider
	logged   sync.Once

	mu      sync.Mutex
	started map[trace.SpanID]bypassed
}

type bypassed struct{ goroutine uint64 }

func (b *bypassProcessor) OnStart(ctx context.Context, s sdktrace.ReadWriteSpan) {
	if b.provider.closed.Load() || activeHandoff(ctx) != nil {
		return
	}
	b.logged.Do(func() {
		slog.Warn("fermata: a tracer is bound to a provider that was made global outside fermata.Start, so only its sampled spans are recorded; "+
			"give that provider to fermata.WithTracerProvider, or its options to fermata.WithSDK, and do not call otel.SetTracerProvider", "scope", s.InstrumentationScope().Name)
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.started) == maxOpen {
		b.provider.open.untracked.Add(maxOpen)
		clear(b.started)
	}
	b.started[s.SpanContext().SpanID()] = bypassed{goroutine.ID()}
}

func (b *bypassProcessor) OnEnd(s sdktrace.ReadOnlySpan) {
	b.mu.Lock()
	start, found := b.started[s.SpanContext().SpanID()]
	delete(b.started, s.SpanContext().SpanID())
	b.mu.Unlock()
	if !found || b.provider.closed.Load() {
		return
	}
	now, nowTicks, parent := time.Now(), clock.Now(), s.Parent()
	fields := catalog.SpanFields{
		Name: s.Name(), Request: !parent.IsValid() || parent.IsRemote(), RemoteParent: parent.IsRemote(), Scope: s.InstrumentationScope().Name, Goroutine: start.goroutine,
	}
	ctx := trace.ContextWithSpanContext(context.Background(), s.SpanContext())
	b.provider.record(ctx, ticksAt(s.StartTime(), now, nowTicks), ticksAt(s.EndTime(), now, nowTicks), &fields, s.SpanKind(), parent.SpanID(), s.Status().Code, s.Attributes())
}

func (*bypassProcessor) Shutdown(context.Context) error   { return nil }
func (*bypassProcessor) ForceFlush(context.Context) error { return nil }

// watchForBypass records the spans of tracers that were taken from a global provider, and not from ours.
func (p *Provider) watchForBypass(global trace.TracerProvider) {
	sdk, ok := global.(*sdktrace.TracerProvider)
	p.watching.Lock()
	defer p.watching.Unlock()
	if ok && p.watched[sdk] == nil && !p.closed.Load() {
		p.watched[sdk] = &bypassProcessor{provider: p, started: map[trace.SpanID]bypassed{}}
		sdk.RegisterSpanProcessor(p.watched[sdk])
	}
}

func (p *Provider) stopWatching() {
	p.watching.Lock()
	watched := p.watched
	p.watched = nil
	p.watching.Unlock()
	for sdk, processor := range watched {
		sdk.UnregisterSpanProcessor(processor)
	}
}
