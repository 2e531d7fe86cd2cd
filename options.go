package fermata

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/spans/capture"
	"github.com/fermata-go/fermata/tracing"
	"github.com/fermata-go/fermata/tracing/inspect"
)

// defaultBudget is half of the SDK's default queue, which sampled spans share.
const defaultBudget = 1024

type config struct {
	capture   capture.Config
	recording []recording.Option
	tracing   []tracing.Option
	inspect   []inspect.Option
	disabled  bool
	mistakes  []error
}

// An Option configures [Start].
type Option func(*config)

// WithSDK builds OpenTelemetry's SDK from the options that the host would have given to
// sdktrace.NewTracerProvider. What its sampler keeps is exported as it would be without Fermata.
// A notable request that it drops is exported after all, through the same processors.
func WithSDK(options ...sdktrace.TracerProviderOption) Option {
	return func(c *config) {
		c.capture.SDK = slices.Concat(c.capture.SDK, options)
		c.capture.BuildsSDK = true
	}
}

// WithTracerProvider passes spans on to a provider that someone else built, and that stays theirs
// to shut down. Spans that it drops are recorded, but cannot be exported. The default is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) {
		c.capture.Wrapped = provider
		c.require(provider != nil, "WithTracerProvider(nil): there must be a provider")
	}
}

// WithMeterProvider sets where metrics go. The default is the global provider, even one that is set later.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return WithTracing(tracing.WithMeterProvider(provider))
}

// WithSlow sets one length from which any request is slow. By default each name has its own, which
// is learned as the service runs: four times its median, and at least 20 ms.
func WithSlow(d time.Duration) Option {
	return func(c *config) {
		c.capture.Slow = d
		c.require(d > 0, "WithSlow(%v): the length must be positive", d)
	}
}

// WithExportBudget sets how many spans of notable requests are exported after all, in a second and
// at once. The default is 1,024.
func WithExportBudget(spansPerSecond int) Option {
	return func(c *config) {
		c.capture.Budget = spansPerSecond
		c.require(spansPerSecond > 0, "WithExportBudget(%d): the budget must be positive", spansPerSecond)
	}
}

// WithAttributes adds to the attributes of spans and of the resource that recordings hold. By default
// they hold only those that can carry no secret, such as the route and the status code. The host's
// processors never see a recording, so they cannot redact it.
func WithAttributes(keys ...attribute.Key) Option {
	return func(c *config) { c.capture.Attributes = append(c.capture.Attributes, keys...) }
}

// WithRecording configures the flight recorder.
func WithRecording(options ...recording.Option) Option {
	return func(c *config) { c.recording = append(c.recording, options...) }
}

// WithTracing configures the bridge, which turns Fermata's events and the user's into spans and metrics.
func WithTracing(options ...tracing.Option) Option {
	return func(c *config) { c.tracing = append(c.tracing, options...) }
}

// WithInspect configures the live page.
func WithInspect(options ...inspect.Option) Option {
	return func(c *config) { c.inspect = append(c.inspect, options...) }
}

func (c *config) require(ok bool, format string, args ...any) {
	if !ok {
		c.mistakes = append(c.mistakes, fmt.Errorf(format, args...))
	}
}

func newConfig(options []Option) (*config, error) {
	c := &config{capture: capture.Config{Budget: defaultBudget}}
	for _, option := range options {
		option(c)
	}
	c.require(!c.capture.BuildsSDK || c.capture.Wrapped == nil, "WithSDK and WithTracerProvider each say where spans go: give only one")
	c.readEnvironment()
	return c, errors.Join(c.mistakes...)
}
