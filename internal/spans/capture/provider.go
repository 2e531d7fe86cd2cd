package capture

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/embedded"

	"github.com/fermata-go/fermata/internal/spans"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
	"github.com/fermata-go/fermata/internal/wake"
)

// tickPeriod is how often overdue requests are looked for, and so how fine the time is that thresholds learn by.
const tickPeriod = 250 * time.Millisecond

// Config says how spans are captured.
type Config struct {
	// With neither BuildsSDK nor Wrapped, the host's provider is the global one, if there is one.
	BuildsSDK bool
	SDK       []sdktrace.TracerProviderOption
	Wrapped   trace.TracerProvider

	Slow       time.Duration   // 0 learns it for each name
	Budget     int             // spans exported after all, in a second and at once
	Attributes []attribute.Key // that are safe, beside the standard ones
}

// A Provider is a [trace.TracerProvider]. Its methods are safe from any goroutine.
type Provider struct {
	embedded.TracerProvider

	host            atomic.Pointer[host]
	sdk             *sdk // nil unless the provider built it
	safe            safeSet
	fakeTime        bool // it was made in a testing/synctest bubble, whose time the cycle counter does not follow
	started, closed atomic.Bool

	usual     usualTimes
	open      openSpans
	allowance atomic.Int64 // see invariant 4
	judge     judge
	exporter  exporter

	mu      sync.Mutex
	tracers map[instrumentation.Scope]*tracer // guarded by mu

	watching sync.Mutex
	watched  map[*sdktrace.TracerProvider]*bypassProcessor // guarded by watching

	closing, done chan struct{}
}

// Stats counts notable requests, and what did not fit.
type Stats struct {
	Notable, Exported, LeftOut uint64 // requests
	SpansLeftOut, Untracked    uint64
	Unnamed                    uint64 // requests that were compared with those of other names
}

// New returns a provider that has yet to change anything outside itself.
func New(c Config) (*Provider, error) {
	goroutine.Prepare()
	p := &Provider{
		safe: newSafeSet(c.Attributes), fakeTime: clock.IsFake(time.Now()), tracers: map[instrumentation.Scope]*tracer{},
		watched: map[*sdktrace.TracerProvider]*bypassProcessor{}, closing: make(chan struct{}), done: make(chan struct{}),
	}
	p.usual.fixed = c.Slow
	p.allowance.Store(sharedSpans)
	p.open.init()
	p.judge.init(c.Budget)
	if c.BuildsSDK {
		p.sdk = newSDK(c.SDK)
		c.Wrapped = p.sdk.deciding
	}
	return p, p.chooseHost(c.Wrapped)
}

// Start makes the provider the global one, and starts its goroutines.
func (p *Provider) Start() {
	if p.sdk != nil {
		p.exporter.start(p)
	}
	if h := p.host.Load(); h.wasGlobal {
		p.watchForBypass(h.provider)
	}
	providers.Add(p)
	otel.SetTracerProvider(p)
	p.started.Store(true)
	go p.run()
}

func (p *Provider) run() {
	defer close(p.done)
	began := time.Now()
	ticker := time.NewTicker(tickPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.usual.advance(time.Since(began))
			p.reportOverdue()
			p.currentHost() // so that a global provider that was set since is noticed without a span of ours
		case <-p.closing:
			return
		}
	}
}

// Tracer implements [trace.TracerProvider].
func (p *Provider) Tracer(name string, options ...trace.TracerOption) trace.Tracer {
	c := trace.NewTracerConfig(options...)
	scope := instrumentation.Scope{Name: name, Version: c.InstrumentationVersion(), SchemaURL: c.SchemaURL(), Attributes: c.InstrumentationAttributes()}
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.tracers[scope]
	if t == nil {
		t = &tracer{provider: p, scope: scope}
		p.tracers[scope] = t
	}
	return t
}

// Stats returns the counts so far.
func (p *Provider) Stats() Stats {
	return Stats{p.judge.notable.Load(), p.exporter.exported.Load(), p.exporter.leftOut.Load(), p.exporter.spansLeftOut.Load(), p.open.untracked.Load(), p.usual.merged.Load()}
}

// Flush waits until the SDK has been given the notable requests that ended before the call.
func (p *Provider) Flush(ctx context.Context) error {
	if p.sdk == nil {
		return nil
	}
	return p.exporter.flush(ctx)
}

// ForceFlush is Flush followed by the ForceFlush of the host's provider, if that has one. Libraries
// that find the provider through the global look for a method of this name.
func (p *Provider) ForceFlush(ctx context.Context) error {
	if err := p.Flush(ctx); err != nil {
		return err
	}
	if flusher, ok := p.currentHost().provider.(interface{ ForceFlush(context.Context) error }); ok {
		return flusher.ForceFlush(ctx)
	}
	return nil
}

// Close stops recording and judging, and waits until the SDK has been given the requests that were
// notable. From then on the provider's tracers pass their spans straight to the host's.
func (p *Provider) Close(ctx context.Context) error {
	if !p.closed.Swap(true) {
		close(p.closing)
		p.restoreGlobal()
		p.stopWatching()
	}
	if err := wake.Await(ctx, p.done); err != nil || p.sdk == nil {
		return err
	}
	return p.exporter.close(ctx)
}

// SDK returns the SDK that the provider built, or nil. Its processors are those of the late exports too.
func (p *Provider) SDK() *sdktrace.TracerProvider {
	if p.sdk == nil {
		return nil
	}
	return p.sdk.deciding
}

// ForBridge returns the provider of the spans that Fermata makes itself, which are not captured.
func (p *Provider) ForBridge() spans.LateProvider { return bridgeProvider{provider: p} }
