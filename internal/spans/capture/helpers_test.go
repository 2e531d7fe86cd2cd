package capture

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }

var bg = context.Background()

// started returns a provider that builds an SDK, and is closed when the test ends.
func started(t testing.TB, c Config, options ...sdktrace.TracerProviderOption) *Provider {
	c.BuildsSDK, c.SDK, c.Budget = true, options, cmp.Or(c.Budget, 1<<20)
	p, err := New(c)
	require.NoError(t, err)
	p.Start()
	t.Cleanup(func() { assert.NoError(t, p.Close(bg)) })
	return p
}

// dropping returns a provider whose sampler keeps nothing, and what it exports.
func dropping(t testing.TB, c Config, options ...sdktrace.TracerProviderOption) (*Provider, *tracetest.SpanRecorder) {
	exported := tracetest.NewSpanRecorder()
	return started(t, c, append(options, sdktrace.WithSampler(sdktrace.NeverSample()), sdktrace.WithSpanProcessor(exported))...), exported
}

func fail(span trace.Span) {
	span.SetStatus(codes.Error, "")
	span.End()
}

func valueOf(s sdktrace.ReadOnlySpan, key attribute.Key) any {
	set := attribute.NewSet(slices.Clone(s.Attributes())...)
	if value, ok := set.Value(key); ok {
		return value.AsInterface()
	}
	return nil
}

// heapGrowth returns a function that says by how many MiB the live heap has grown since.
func heapGrowth(t *testing.T) func() float64 {
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	before := live()
	return func() float64 {
		growth := live() - before
		t.Logf("the heap has grown by %.1f MiB", growth)
		return growth
	}
}
