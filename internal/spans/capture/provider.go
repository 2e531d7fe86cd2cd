package capture

import (
	"context"
	"errors"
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

	given           *host                // at the start
	followed        atomic.Pointer[host] // the latest that was found in the global since, or nil
	sdk             *sdk                 // nil unless the provider built it
	safe            safeSet
	fakeTime        bool // it was made in a testing/synctest bubble, whose time the cycle counter does not follow
	started, closed atomic.Bool

	usual     usualTimes
	open      openSpans
	allowance allowance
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
	SpansLeftOut, Shortened    uint64 // spans of exported requests
	Untracked                  uint64 // spans in progress
	Unnamed                    uint64 // requests that were compared with those of other names
}

// New returns a provider that has yet to change anything outside itself. It fails while another
// is running, since events are the whole process's, and each recorder would have both providers' spans.
func New(c Config) (*Provider, error) {
	if running.Load() != nil {
		return nil, errors.New("it has been started already: call Shutdown before starting it again")
	}
	goroutine.Prepare()
	p := &Provider{
		safe: newSafeSet(c.Attributes), fakeTime: clock.IsFake(time.Now()), tracers: map[instrumentation.Scope]*tracer{},
		watched: map[*sdktrace.TracerProvider]*bypassProcessor{}, closing: make(chan struct{}), done: make(chan struct{}),
	}
	p.usual.fixed = c.Slow
	p.allowance.spans.Store(sharedSpans)
	p.allowance.bytes.Store(sharedBytes)
	p.open.init()
	p.judge.init(c.Budget)
	if c.BuildsSDK {
		p.sdk = newSDK(c.SDK)
		c.Wrapped = p.sdk.live
	}
	p.given = chooseHost(c.Wrapped)
	return p, nil
}

// running is the provider that has been started and not closed, or nil.
var running atomic.Pointer[Provider]

// Start makes the provider the global one, and starts its goroutines. No other may have been started since New.
func (p *Provider) Start() {
	if p.sdk != nil {
		p.exporter.start(p)
	}
	if p.given.wasGlobal {
		p.watchForBypass(p.given.provider)
	}
	running.Store(p)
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
	e := &p.exporter
	return Stats{p.judge.notable.Load(), e.exported.Load(), e.leftOut.Load(), e.spansLeftOut.Load(), e.shortened.Load(), p.open.untracked.Load(), p.usual.merged.Load()}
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
		running.Store(nil)
	}
	if p.sdk != nil {
		if err := p.exporter.close(ctx); err != nil {
			return err
		}
	}
	return wake.Await(ctx, p.done)
}

// SDK returns the SDK that the provider built, or nil. Its processors are those of the late exports too.
func (p *Provider) SDK() *sdktrace.TracerProvider {
	if p.sdk == nil {
		return nil
	}
	return p.sdk.live
}

// ForBridge returns the provider of the spans that Fermata makes itself, which are not captured.
func (p *Provider) ForBridge() spans.LateProvider { return bridgeProvider{provider: p} }
