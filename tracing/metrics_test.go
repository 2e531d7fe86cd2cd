package tracing_test

import (
	"context"
	"fmt"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

func newMeterProvider(t *testing.T) (*sdkmetric.ManualReader, *sdkmetric.MeterProvider) {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	t.Cleanup(func() { assert.NoError(t, provider.Shutdown(bg)) })
	return reader, provider
}

func newMeters(t *testing.T) (*sdkmetric.ManualReader, tracing.Option) {
	reader, provider := newMeterProvider(t)
	return reader, tracing.WithMeterProvider(provider)
}

// collect returns each series' value, or a histogram's count, by "name{key=value}".
func collect(t *testing.T, reader *sdkmetric.ManualReader) map[string]int64 {
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(bg, &data))
	values := map[string]int64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		key := func(set attribute.Set) string {
			return m.Name + "{" + strings.ReplaceAll(set.Encoded(attribute.DefaultEncoder()), "fermata.", "") + "}"
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				values[key(p.Attributes)] = p.Value
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				assert.Equal(t, 1e-6, p.Bounds[0])
				values[key(p.Attributes)] = int64(p.Count)
				values["ms:"+key(p.Attributes)] = int64(p.Sum * 1000)
			}
		}
	}
	return values
}

func TestMetricsCountEverythingWhateverTheSettings(t *testing.T) {
	reader, meters := newMeters(t)
	newRig(t, always, meters, tracing.WithSettings(events.Settings{}))
	goruntime.GC() // other tests' synchronizers
	rt := runtime.New(runtime.WithSlots(1), runtime.WithLoans(1), runtime.WithSafepoint(safepoint.OnStall(func(*safepoint.StallError) {})))
	unstick := make(chan struct{})
	start := func() *runtime.Task {
		task, err := rt.Go(bg, "stuck", func(*safepoint.Worker) error { <-unstick; return nil })
		require.NoError(t, err)
		return task
	}
	require.NoError(t, rt.StopTheWorld(bg, "op", func(context.Context) error {
		first := start()
		testutil.Until(t, "it is held", func() bool { return first.State() == runtime.TaskPaused })
		time.Sleep(20 * time.Millisecond)
		return nil
	}))
	start()
	start()
	testutil.Until(t, "a slot is lent", func() bool { return collect(t, reader)["fermata.worker.count{state=runnable}"] == 2 })
	rt.AfterQuiesce("free", func() {})
	require.Error(t, rt.StopTheWorld(testutil.Within(t, 200*time.Millisecond), "op", nothing))

	got := collect(t, reader)
	assert.Subset(t, got, map[string]int64{
		"fermata.safepoint.begin.duration{operation=op,outcome=stopped}": 1,
		"fermata.safepoint.begin.duration{operation=op,outcome=timeout}": 1,
		"fermata.operation.duration{kind=stop,operation=op}":             1,
		"fermata.worker.pause.duration{operation=op}":                    1,
		"fermata.safepoint.attempts{operation=op}":                       2,
		"fermata.stalls{kind=stop,operation=op}":                         1,
		"fermata.task.queue.duration{}":                                  2,
		"fermata.task.queue.depth{}":                                     1,
		"fermata.slot.loan.count{}":                                      1,
		"fermata.quiesce.pending{}":                                      1,
	})
	assert.GreaterOrEqual(t, got["ms:fermata.operation.duration{kind=stop,operation=op}"], int64(19))
	close(unstick)
	require.NoError(t, rt.Close(bg))
}

func TestStallsAreZeroBeforeTheFirst(t *testing.T) {
	reader, meters := newMeters(t)
	newRig(t, always, meters, tracing.WithSettings(events.Settings{}))
	require.NoError(t, quiet().StopTheWorld(bg, "op", nothing))
	assert.Subset(t, collect(t, reader), map[string]int64{"fermata.stalls{kind=stop,operation=op}": 0})
}

func TestCardinalityIsBounded(t *testing.T) {
	reader, meters := newMeters(t)
	newRig(t, always, meters, tracing.WithSettings(events.Settings{}))
	s := quiet()
	for i := range 1000 {
		require.NoError(t, s.StopTheWorld(bg, fmt.Sprint("op-", i), nothing))
	}
	assert.Equal(t, int64(900), collect(t, reader)["fermata.safepoint.attempts{operation=_OTHER}"])
}

func TestLossesAreInTheExportAfterClose(t *testing.T) {
	reader, meters := newMeters(t)
	bridge, err := tracing.Start(meters, tracing.WithTracerProvider(sdktrace.NewTracerProvider()), tracing.WithSpanBudget(1))
	require.NoError(t, err)
	s := quiet()
	for range 20 {
		require.NoError(t, s.StopTheWorld(bg, "op", nothing))
	}
	require.NoError(t, bridge.Close(bg))
	require.Positive(t, bridge.Stats().LeftOut)
	assert.Subset(t, collect(t, reader), map[string]int64{"fermata.spans.left_out{}": int64(bridge.Stats().LeftOut), "fermata.events.lost{}": 0})
}
