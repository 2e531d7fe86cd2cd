package fermata_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata"
	"github.com/fermata-go/fermata/internal/test/testutil"
)

func failRequest(name string) {
	ctx, request := otel.Tracer("").Start(context.Background(), name)
	_, child := otel.Tracer("").Start(ctx, "child")
	child.SetStatus(codes.Error, "")
	child.End()
	request.End()
}

// An exporter calls a function for each batch, and keeps its spans after Shutdown.
type exporter struct {
	*tracetest.InMemoryExporter
	before    func()
	shutdowns int
}

func newExporter(before func()) *exporter {
	return &exporter{InMemoryExporter: tracetest.NewInMemoryExporter(), before: before}
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	e.before()
	return e.InMemoryExporter.ExportSpans(ctx, spans)
}

func (e *exporter) Shutdown(context.Context) error {
	e.shutdowns++
	return nil
}

var never = sdktrace.WithSampler(sdktrace.NeverSample())

func TestAStormIsCountedExactly(t *testing.T) {
	testutil.EachProcs(t, func(t *testing.T) {
		reader, began := sdkmetric.NewManualReader(), time.Now()
		f, exported := startDropping(t, fermata.WithExportBudget(100), fermata.WithSlow(time.Hour), fermata.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 500 {
					failRequest("storm")
				}
			})
		}
		wg.Wait()
		failRequest("rare")
		require.NoError(t, f.Flush(t.Context()))
		s := f.Stats()
		assert.Equal(t, [2]uint64{2001, 2001}, [2]uint64{s.Notable, s.Exported + s.LeftOut})
		assert.Len(t, exported.Ended(), 2*int(s.Exported))
		assert.LessOrEqual(t, float64(2*s.Exported), 100*(1+time.Since(began).Seconds()))
		assert.Contains(t, names(exported.Ended()), "rare")

		var metrics metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &metrics))
		counts := map[string]uint64{}
		for _, m := range metrics.ScopeMetrics[0].Metrics {
			if m.Name == "fermata.requests.retained" {
				for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
					outcome, _ := point.Attributes.Value("fermata.outcome")
					counts[outcome.AsString()] += uint64(point.Value)
				}
			}
		}
		assert.Equal(t, map[string]uint64{"exported": s.Exported, "left_out": s.LeftOut}, counts)
	})
}

func TestAProcessorThatPanicsLosesOnlyItsRequest(t *testing.T) {
	testutil.CaptureLog(t)
	var once sync.Once
	e := newExporter(func() { once.Do(func() { panic("a bug") }) })
	f := start(t, fermata.WithSDK(sdktrace.WithSyncer(e), never))
	failRequest("lost")
	failRequest("exported")
	require.NoError(t, f.Flush(t.Context()))
	assert.Equal(t, []string{"child", "exported"}, names(e.GetSpans().Snapshots()))
	assert.Equal(t, [2]uint64{1, 1}, [2]uint64{f.Stats().Exported, f.Stats().LeftOut})
}

func TestAnExporterThatHangsDelaysNeitherRequestsNorShutdown(t *testing.T) {
	release := make(chan struct{})
	f, err := fermata.Start(t.Context(), fermata.WithSDK(sdktrace.WithSyncer(newExporter(func() { <-release })), never))
	require.NoError(t, err)
	for range 3000 {
		failRequest("storm")
	}
	err = f.Shutdown(testutil.Within(t, 100*time.Millisecond))
	assert.ErrorContains(t, err, "spans of notable requests were not exported")
	close(release)
	assert.NoError(t, f.Shutdown(t.Context()))
	assert.EqualValues(t, 3000, f.Stats().Exported+f.Stats().LeftOut)
}

func TestShutdownAfterASignalExportsAllAndClosesOnce(t *testing.T) {
	e := newExporter(func() {})
	f := start(t, fermata.WithSDK(sdktrace.WithBatcher(e), never))
	ctx, request := otel.Tracer("").Start(t.Context(), "request")
	lookup.Emit(ctx, struct{ Rows int }{1})
	request.SetStatus(codes.Error, "")
	request.End()
	require.NoError(t, f.Shutdown(testutil.Cancelled()))
	assert.ElementsMatch(t, []string{"request", "test.lookup"}, names(e.GetSpans().Snapshots()))
	require.NoError(t, f.Shutdown(t.Context()))
	assert.Equal(t, 1, e.shutdowns)
}

// A stuckOnReplays is a processor that waits when it is given a span that is exported after all.
type stuckOnReplays struct {
	*tracetest.SpanRecorder
	release chan struct{}
}

func (p stuckOnReplays) OnEnd(s sdktrace.ReadOnlySpan) {
	if s.Name() != "sampled" {
		<-p.release
	}
}

func TestAReplayThatHangsLeavesTheSDKTimeToSendWhatWasSampled(t *testing.T) {
	e, stuck := newExporter(func() {}), stuckOnReplays{tracetest.NewSpanRecorder(), make(chan struct{})}
	defer close(stuck.release)
	f := start(t, fermata.WithSDK(sdktrace.WithSpanProcessor(stuck), sdktrace.WithBatcher(e), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))))
	caller := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}, TraceFlags: trace.FlagsSampled})
	_, span := otel.Tracer("").Start(trace.ContextWithRemoteSpanContext(t.Context(), caller), "sampled")
	span.End()
	failRequest("dropped")
	require.Error(t, f.Shutdown(testutil.Within(t, 2*time.Second)))
	assert.Equal(t, []string{"sampled"}, names(e.GetSpans().Snapshots()))
}
