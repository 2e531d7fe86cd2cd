package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/event/format"
	"github.com/fermata-go/fermata/internal/spans"
)

// A batch is sent at so many spans, or bytes of text: a Collector takes 4 MiB by default.
const (
	batchSpans = 512
	batchBytes = 1 << 20
)

// A sender is a span processor that sends as it goes, so it has no queue to overflow.
type sender struct {
	ctx      context.Context
	exporter sdktrace.SpanExporter
	batch    []sdktrace.ReadOnlySpan
	bytes    int
	sent     int
	warned   bool
	err      error
}

func (*sender) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (*sender) Shutdown(context.Context) error                  { return nil }

func (s *sender) OnEnd(span sdktrace.ReadOnlySpan) {
	s.bytes += len(span.Name()) + len(span.SpanContext().TraceState().String())
	for _, a := range span.Attributes() {
		s.bytes += len(a.Key) + len(a.Value.AsString())
	}
	s.batch = append(s.batch, span)
	if len(s.batch) >= batchSpans || s.bytes >= batchBytes {
		_ = s.ForceFlush(s.ctx) // it is kept in err
	}
}

func (s *sender) ForceFlush(ctx context.Context) error {
	if s.err == nil && len(s.batch) > 0 {
		s.err = s.send(ctx)
		if s.err == nil {
			s.sent += len(s.batch)
		}
	}
	s.batch, s.bytes = nil, 0
	return s.err
}

// send exports the batch. In OTLP a partial success that rejects nothing is a warning,
// which the exporter returns as an error of a type that it keeps to itself.
func (s *sender) send(ctx context.Context) error {
	err := s.exporter.ExportSpans(ctx, s.batch)
	if err == nil || !strings.HasSuffix(err.Error(), "(0 spans rejected)") {
		return err
	}
	if !s.warned {
		s.warned = true
		otel.Handle(err)
	}
	return nil
}

// Replayed counts what OTLP did.
type Replayed struct {
	Sent       int
	LeftOut    int // of stops that are not whole
	Unfinished int // the host's spans that were in progress at the last dump, and are not seen to end
}

// OTLP sends the host's spans among the events that keep chooses, and the spans that the live bridge
// would make of the rest, with no budget and no sampling.
func OTLP(ctx context.Context, src *source.Source, keep func(event.Record) bool, exporter sdktrace.SpanExporter) (result Replayed, err error) {
	if err := src.Keep(); err != nil { // so that each process's events come together
		return result, err
	}
	s := &sender{ctx: ctx, exporter: exporter}
	var (
		builder *spans.Builder
		ids     *stableIDs
		service *resource.Resource
		open    analysis.OpenEvents
		settled time.Time
	)
	finish := func() {
		if builder != nil {
			builder.Finish()
			result.LeftOut += int(builder.LeftOut.Load())
		}
	}
	src.OnRun = func(info *format.Info) {
		finish()
		ids, service = newStableIDs(info.ID), resourceOf(ctx, info)
		provider := sdktrace.NewTracerProvider(
			sdktrace.WithSpanProcessor(s), sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithResource(service), sdktrace.WithIDGenerator(ids),
		)
		builder = spans.NewBuilder(provider, spans.Config{Trees: true, Operations: true, Slow: catalog.Slow, Before: ids.seed})
	}
	err = src.Each(ctx, func(r event.Record) bool {
		switch {
		case !keep(r):
		case catalog.Span.Is(r):
			open.End(src, r)
			s.OnEnd(hostSpan(r, service))
		case catalog.InProgress.Is(r):
			if analysis.IsSpan(r) {
				open.Add(src, r)
			}
		default:
			ids.read(r, src.EventID)
			builder.Add(r)
		}
		if r.End().Sub(settled) > time.Second {
			settled = r.End()
			builder.Settle(settled)
		}
		return s.err == nil
	})
	finish()
	if sendErr := errors.Join(s.ForceFlush(ctx), exporter.Shutdown(ctx)); sendErr != nil {
		err = fmt.Errorf("after %d spans: %w", s.sent, sendErr)
	}
	result.Sent, result.Unfinished = s.sent, len(open.Records(src))
	return result, err
}

// resourceOf returns a recorder's resource. The standard variables come before what it recorded,
// and that comes before what is known of its process.
func resourceOf(ctx context.Context, info *format.Info) *resource.Resource {
	attributes := []attribute.KeyValue{
		attribute.String("service.name", spans.Text(info.Program)), attribute.String("host.name", spans.Text(info.Host)), attribute.Int("process.pid", info.PID),
	}
	for key, value := range info.Resource {
		attributes = append(attributes, attribute.String(spans.Text(key), spans.Text(value)))
	}
	// The provider reads the variables again, and warns of what it cannot use.
	service, _ := resource.New(ctx, resource.WithAttributes(attributes...), resource.WithFromEnv())
	return service
}
