package tracing_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/tracing"
)

type large struct{ A, B, Error string }

var largeEvent = events.Define[large]("test.large")

// A receiver counts spans by name, behind gRPC's default limit of 4 MiB.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu     sync.Mutex
	counts map[string]int
	cut    uint64
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, scope := range request.ResourceSpans[0].ScopeSpans {
		for _, s := range scope.Spans {
			r.counts[s.Name]++
			if strings.HasSuffix(s.GetStatus().GetMessage(), "…") {
				r.cut++
			}
		}
	}
	return new(collector.ExportTraceServiceResponse), nil
}

func TestLargeEventsCostTheHostNoSpan(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, got := grpc.NewServer(), &receiver{counts: map[string]int{}}
	collector.RegisterTraceServiceServer(server, got)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	defer server.Stop()
	exporter, err := otlptracegrpc.New(bg, otlptracegrpc.WithEndpointURL("http://"+listener.Addr().String()))
	require.NoError(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	bridge, err := tracing.Start(tracing.WithTracerProvider(provider))
	require.NoError(t, err)

	for range 50 {
		_, span := provider.Tracer("host").Start(bg, "request")
		span.End()
	}
	text := strings.Repeat("世", 1365)
	for range 400 {
		largeEvent.Emit(bg, large{text, text, text})
	}
	require.NoError(t, bridge.Close(bg))
	require.NoError(t, provider.Shutdown(bg))
	got.mu.Lock()
	defer got.mu.Unlock()
	assert.Equal(t, map[string]int{"request": 50, "test.large": 400}, got.counts)
	assert.Equal(t, tracing.Stats{Spans: 400, Shortened: got.cut}, bridge.Stats())
	assert.Less(t, got.cut, uint64(350), "a burst of them stays whole")
}

func TestASpanKeepsItsParentsTracestateAndRemoteness(t *testing.T) {
	r := newRig(t, sdktrace.AlwaysSample())
	state, err := trace.ParseTraceState("ot=th:c;rv:0123456789abcd,vendor=x")
	require.NoError(t, err)
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: state, Remote: true})
	largeEvent.Emit(trace.ContextWithSpanContext(bg, parent), large{})
	span := r.only("test.large")
	assert.Equal(t, parent, span.Parent())
	assert.Equal(t, state, span.SpanContext().TraceState())
}
