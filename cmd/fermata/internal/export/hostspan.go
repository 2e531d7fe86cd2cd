package export

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/spans"
)

// replayedReason is the value of [catalog.RetainedKey] on a span that the service's sampler dropped.
const replayedReason = "replayed"

var statusCodes = map[string]codes.Code{catalog.StatusOK: codes.Ok, catalog.StatusError: codes.Error}

func spanKind(name string) trace.SpanKind {
	for kind := trace.SpanKindInternal; kind <= trace.SpanKindConsumer; kind++ {
		if kind.String() == name {
			return kind
		}
	}
	return trace.SpanKindInternal
}

// hostSpan returns the span that a span event recorded. A stub is the SDK's only way to make one with given ids.
func hostSpan(r event.Record, service *resource.Resource) sdktrace.ReadOnlySpan {
	f, own := catalog.Span.Decode(r), r.SpanContext()
	stub := tracetest.SpanStub{
		Name: spans.Text(f.Name), SpanKind: spanKind(f.Kind), StartTime: r.Start(), EndTime: r.End(),
		SpanContext: own.WithTraceFlags(own.TraceFlags().WithSampled(true)), Status: sdktrace.Status{Code: statusCodes[f.Status]},
		Resource: service, InstrumentationScope: instrumentation.Scope{Name: spans.Text(f.Scope)},
	}
	if parent := f.ParentID(); parent.IsValid() {
		stub.Parent = own.WithSpanID(parent).WithRemote(f.RemoteParent)
	}
	for _, a := range catalog.ParseAttributes(f.Attributes) {
		a.Key = attribute.Key(spans.Text(string(a.Key)))
		if a.Value.Type() == attribute.STRING {
			a.Value = attribute.StringValue(spans.Text(a.Value.AsString()))
		}
		stub.Attributes = append(stub.Attributes, a)
	}
	if !own.IsSampled() {
		stub.Attributes = append(stub.Attributes, catalog.RetainedKey.String(replayedReason))
	}
	return stub.Snapshot()
}

// OnlyDropped narrows keep to the events of requests that the service's sampler dropped, and that the
// service did not export after all. It reads src once, and keeps it.
func OnlyDropped(ctx context.Context, src *source.Source, keep func(event.Record) bool) (func(event.Record) bool, error) {
	if err := src.Keep(); err != nil {
		return nil, err
	}
	// Each service of a trace decides for itself what it exports after all.
	type traceInRun struct {
		run   string
		trace trace.TraceID
	}
	exported := map[traceInRun]bool{}
	err := src.Each(ctx, func(r event.Record) bool {
		if catalog.Notable.Is(r) && catalog.Notable.Decode(r).Exported {
			exported[traceInRun{src.Run, r.TraceID()}] = true
		}
		return true
	})
	return func(r event.Record) bool {
		dropped := r.HasSpan() && !r.SpanContext().IsSampled() && !exported[traceInRun{src.Run, r.TraceID()}]
		return keep(r) && dropped && !catalog.IsPart(r.Schema().Name)
	}, err
}
