package tracing

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/public"
	"github.com/fermata-go/fermata/internal/event/settings"
)

// defaultBudget is half of the SDK's default queue, which the host shares.
const defaultBudget = 1024

type config struct {
	tracers  trace.TracerProvider
	meters   metric.MeterProvider
	settings settings.Settings
	budget   int
	slow     time.Duration
}

// An Option configures a [Bridge].
type Option func(*config)

// WithTracerProvider sets where spans go. The default is the global provider, even
// one that is set later.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithMeterProvider sets where metrics go. The default is the global provider, even
// one that is set later.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithSettings sets which events become spans. The default is "*, task.run:off".
//
// A stop's tree is whole or absent. It is made if safepoint.begin is on, and that
// event's threshold applies to the whole stop, unless it failed. Settings have no
// effect on metrics.
func WithSettings(s events.Settings) Option {
	return func(c *config) { c.settings = public.Rules(s) }
}

// WithSpanBudget sets how many spans the bridge makes in a second, and at once. Slow
// and failed stops come first, and half is closed to ordinary events. The default is 1,024.
func WithSpanBudget(perSecond int) Option { return func(c *config) { c.budget = perSecond } }

// WithSlow sets the length from which a stop or a wait counts as slow, as one with a
// straggler always does. The default is 10 ms.
func WithSlow(d time.Duration) Option { return func(c *config) { c.slow = d } }

func newConfig(options []Option) (config, error) {
	c := config{otel.GetTracerProvider(), otel.GetMeterProvider(), settings.Must("*, task.run:off"), defaultBudget, catalog.Slow}
	for _, option := range options {
		option(&c)
	}
	switch {
	case c.tracers == nil:
		return c, errors.New("tracing: WithTracerProvider(nil): there must be a provider")
	case c.meters == nil:
		return c, errors.New("tracing: WithMeterProvider(nil): there must be a provider")
	case c.budget <= 0:
		return c, fmt.Errorf("tracing: WithSpanBudget(%d): the budget must be positive", c.budget)
	case c.slow <= 0:
		return c, fmt.Errorf("tracing: WithSlow(%v): the length must be positive", c.slow)
	}
	if err := c.settings.CheckAtStart(); err != nil {
		return c, fmt.Errorf("tracing: WithSettings: %w", err)
	}
	return c, nil
}
