package tracing

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/spans"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/wake"
)

// boundaries, in seconds, are among those of package stats's finer buckets, so that
// passing on a bucket's mean puts every observation in the right one.
var boundaries = []float64{
	1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
	1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10,
}

// metrics passes package stats's counts to a provider. It has its own goroutine, so
// that a tracer provider that hangs does not stop it.
type metrics struct {
	feeds   []feed
	totals  []func() // each passes on what a count has gained
	passing sync.Mutex

	flushes chan chan struct{}
	closing chan struct{}
	once    sync.Once
	done    chan struct{}
}

type feed struct {
	reader *stats.Reader
	record recordFunc
}

func startMetrics(provider metric.MeterProvider, builder *spans.Builder) (*metrics, error) {
	m := &metrics{flushes: make(chan chan struct{}), closing: make(chan struct{}), done: make(chan struct{})}
	otel := provider.Meter(spans.Scope, metric.WithInstrumentationVersion(spans.Version()))
	err := errors.Join(
		m.histogram(otel, &stats.TimeToSafepoint, "fermata.safepoint.begin.duration", "Time from first arming until every worker was stopped, or the stop was given up."),
		m.operations(otel),
		m.histogram(otel, &stats.PauseTime, "fermata.worker.pause.duration", "Time that a stop held one worker."),
		m.histogram(otel, &stats.QueueWait, "fermata.task.queue.duration", "Time that a task waited for a run slot."),
		m.counter(otel, &stats.Attempts, "fermata.safepoint.attempts", "{attempt}", "Attempts to stop every worker."),
		m.counter(otel, &stats.Retained, "fermata.requests.retained", "{request}", "Notable requests that the sampler dropped: exported after all, or left out."),
		m.total(otel, event.Lost, "fermata.events.lost", "{event}", "Events that found a subscriber's buffer full."),
		m.total(otel, builder.LeftOut.Load, "fermata.spans.left_out", "{span}", "Spans over the budget, or of a stop that was seen only in part."),
	)
	var registration metric.Registration
	if err == nil {
		registration, err = m.observe(otel)
	}
	if err != nil {
		m.closeReaders()
		return nil, err
	}
	go m.run(registration)
	return m, nil
}

// A recordFunc passes one sample on to an instrument.
type recordFunc func(stats.Sample, metric.MeasurementOption)

func newHistogram(otel metric.Meter, name, description string) (recordFunc, error) {
	h, err := otel.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(boundaries...))
	return func(s stats.Sample, attrs metric.MeasurementOption) {
		if options := []metric.RecordOption{attrs}; h.Enabled(context.Background()) {
			for range s.Count {
				h.Record(context.Background(), s.Seconds, options...)
			}
		}
	}, err
}

func newCounter(otel metric.Meter, name, unit, description string) (recordFunc, error) {
	c, err := otel.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
	return func(s stats.Sample, attrs metric.MeasurementOption) { c.Add(context.Background(), s.Count, attrs) }, err
}

func (m *metrics) histogram(otel metric.Meter, source *stats.Histogram, name, description string) error {
	record, err := newHistogram(otel, name, description)
	m.feeds = append(m.feeds, feed{source.NewReader(), record})
	return err
}

func (m *metrics) counter(otel metric.Meter, source *stats.Histogram, name, unit, description string) error {
	record, err := newCounter(otel, name, unit, description)
	m.feeds = append(m.feeds, feed{source.NewReader(), record})
	return err
}

// operations starts an operation's stalls at 0 when it is first timed. Otherwise the first
// stall after a restart would take the series from 1 to 1, which no alert can see.
func (m *metrics) operations(otel metric.Meter) error {
	recordTime, timeErr := newHistogram(otel, "fermata.operation.duration", "Time of a stop's function, a handshake or a grace period.")
	addStalls, stallsErr := newCounter(otel, "fermata.stalls", "{stall}", "Operations that missed their deadline, and functions that overran it.")
	m.feeds = append(m.feeds, feed{stats.Stalls.NewReader(), addStalls}, feed{stats.OperationTime.NewReader(), func(s stats.Sample, attrs metric.MeasurementOption) {
		recordTime(s, attrs)
		addStalls(stats.Sample{Count: 0}, attrs)
	}})
	return errors.Join(timeErr, stallsErr)
}

// total is not an observable counter, which would be missing from the provider's last
// export, since that comes after Close.
func (m *metrics) total(otel metric.Meter, read func() uint64, name, unit, description string) error {
	c, err := otel.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
	passed := read()
	m.totals = append(m.totals, func() {
		now := read()
		c.Add(context.Background(), int64(now-passed))
		passed = now
	})
	return err
}

// observe registers the levels, which are read when the provider collects.
func (m *metrics) observe(otel metric.Meter) (metric.Registration, error) {
	var errs []error
	var all []metric.Observable
	level := func(name, unit, description string) metric.Int64Observable {
		o, err := otel.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, o), append(errs, err)
		return o
	}
	workers := level("fermata.worker.count", "{worker}", "Workers, by state.")
	queued := level("fermata.task.queue.depth", "{task}", "Tasks that wait for a run slot.")
	loans := level("fermata.slot.loan.count", "{slot}", "Run slots lent because their holders are stuck.")
	graces := level("fermata.quiesce.pending", "{grace_period}", "Grace periods that wait for a worker.")
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return otel.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		m.pass()
		g := stats.Read(0)
		for state, n := range g.States {
			o.ObserveInt64(workers, n, metric.WithAttributes(attribute.String("fermata.state", state)))
		}
		o.ObserveInt64(queued, g.Queued)
		o.ObserveInt64(loans, g.Loans)
		o.ObserveInt64(graces, g.Graces)
		return nil
	}, all...)
}

func (m *metrics) pass() {
	m.passing.Lock()
	defer m.passing.Unlock()
	for _, pass := range m.totals {
		pass()
	}
	for _, f := range m.feeds {
		for _, s := range f.reader.Take() {
			var attrs []attribute.KeyValue
			for key, value := range map[string]string{"fermata.operation": s.Operation, "fermata.kind": s.Kind, "fermata.outcome": s.Outcome, "fermata.reason": s.Reason} {
				if value != "" {
					attrs = append(attrs, attribute.String(key, spans.Text(value)))
				}
			}
			f.record(s, metric.WithAttributes(attrs...))
		}
	}
}

// run passes counts on often enough that a collection never has many to catch up on.
func (m *metrics) run(registration metric.Registration) {
	defer close(m.done)
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.pass()
		case flushed := <-m.flushes:
			m.pass()
			close(flushed)
		case <-m.closing:
			m.pass()
			_ = registration.Unregister() // the provider may have been shut down already
			return
		}
	}
}

func (m *metrics) flush(ctx context.Context) error {
	flushed := make(chan struct{})
	select {
	case m.flushes <- flushed:
		return await(ctx, flushed)
	case <-m.done:
		return nil
	case <-ctx.Done():
		return await(ctx, m.done)
	}
}

func (m *metrics) close(ctx context.Context) error {
	m.once.Do(func() {
		m.closeReaders()
		close(m.closing)
	})
	return await(ctx, m.done)
}

func (m *metrics) closeReaders() {
	for _, f := range m.feeds {
		f.reader.Close()
	}
}

func await(ctx context.Context, done <-chan struct{}) error {
	if err := wake.Await(ctx, done); err != nil {
		return fmt.Errorf("tracing: passing on metrics: %w", err)
	}
	return nil
}
