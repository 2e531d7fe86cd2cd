package tracing_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

type span = sdktrace.ReadOnlySpan

var bg = context.Background()

func nothing(context.Context) error { return nil }

func quiet() *safepoint.Synchronizer {
	return safepoint.New(safepoint.OnStall(func(*safepoint.StallError) {}))
}

// A rig is a bridge to an SDK that keeps its spans.
type rig struct {
	*tracing.Bridge
	t        *testing.T
	provider *sdktrace.TracerProvider
	recorder *tracetest.SpanRecorder
}

func newRig(t *testing.T, sampler sdktrace.Sampler, options ...tracing.Option) *rig {
	r := &rig{t: t, recorder: tracetest.NewSpanRecorder()}
	r.provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.recorder), sdktrace.WithSampler(sampler))
	var err error
	r.Bridge, err = tracing.Start(append(options, tracing.WithTracerProvider(r.provider))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Close(bg)) })
	return r
}

// spans flushes, and returns the spans with one of the names, or all if none is given.
func (r *rig) spans(names ...string) []span {
	require.NoError(r.t, r.Flush(bg))
	return slices.DeleteFunc(r.recorder.Ended(), func(s span) bool { return len(names) > 0 && !slices.Contains(names, s.Name()) })
}

func (r *rig) only(name string) span {
	r.t.Helper()
	spans := r.spans(name)
	require.Len(r.t, spans, 1, name)
	return spans[0]
}

func attrs(s span) map[attribute.Key]any {
	m := map[attribute.Key]any{}
	for _, a := range s.Attributes() {
		m[a.Key] = a.Value.AsInterface()
	}
	return m
}

func assertChild(t *testing.T, parent, child span) {
	t.Helper()
	assert.Equal(t, parent.SpanContext(), child.Parent(), child.Name())
	assert.WithinRange(t, child.StartTime(), parent.StartTime(), parent.EndTime(), child.Name())
	assert.WithinRange(t, child.EndTime(), child.StartTime(), parent.EndTime(), child.Name())
}
