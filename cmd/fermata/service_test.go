package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	library "github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

// A service makes recordings as a user's does. Its sampler keeps only what a remote parent has sampled,
// and its requests are slow from a second on.
type service struct {
	*library.Fermata
	trace.Tracer
	t *testing.T
}

func startService(t *testing.T, name string, options ...library.Option) service {
	sdk := library.WithSDK(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())), sdktrace.WithResource(resource.NewSchemaless(
		attribute.String("service.name", name), attribute.String("service.version", "1.2"),
	)))
	f, err := library.Start(t.Context(), append(options, sdk, library.WithSlow(time.Second))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Shutdown(t.Context())) })
	return service{f, f.TracerProvider().Tracer("example.com/web"), t}
}

// serve records a request that took length and has just ended, and returns its trace id.
func (s service) serve(name string, length time.Duration, options ...trace.SpanStartOption) string {
	now := time.Now()
	_, span := s.Start(s.t.Context(), name, append(options, trace.WithTimestamp(now.Add(-length)))...)
	span.End(trace.WithTimestamp(now))
	return span.SpanContext().TraceID().String()
}

// span records a span from one millisecond after base to another, with what inside records.
func (s service) span(ctx context.Context, name string, base time.Time, from, to time.Duration, inside func(context.Context)) trace.SpanContext {
	ctx, span := s.Start(ctx, name, trace.WithTimestamp(base.Add(from*time.Millisecond)))
	if inside != nil {
		inside(ctx)
	}
	span.End(trace.WithTimestamp(base.Add(to * time.Millisecond)))
	return span.SpanContext()
}

// dump returns the path of a new dump.
func (s service) dump() string {
	file := must(os.CreateTemp(s.t.TempDir(), "*.fermata"))
	must(s.Recorder().WriteTo(file))
	require.NoError(s.t, file.Close())
	return file.Name()
}

func (s service) awaitKept(traceID string) {
	testutil.Until(s.t, "the request to be kept", func() bool {
		return strings.Contains(fermataWith(s.t, nil, "print", "-e", "request.kept", s.dump()).stdout, traceID)
	})
}
