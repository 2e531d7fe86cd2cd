package tracing_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

type query struct {
	Table string
	Rows  uint64
	Wait  time.Duration
	Error string
}

var (
	queried = events.Define[query]("db.query")
	always  = sdktrace.AlwaysSample()
)

//go:noinline
func compact() { time.Sleep(300 * time.Millisecond) }

func TestAPausedRequestAndTheTreeOfItsStop(t *testing.T) {
	r, s := newRig(t, always), quiet()
	tracer := r.provider.Tracer("host")
	var wg sync.WaitGroup
	inside := make(chan struct{})
	wg.Go(func() {
		_ = s.Run(bg, "compactor", func(*safepoint.Worker) error { close(inside); compact(); return nil })
	})
	<-inside
	ctx, requester := tracer.Start(bg, "admin")
	require.NoError(t, s.StopTheWorld(ctx, "checkpoint", func(context.Context) error {
		wg.Go(func() {
			ctx, request := tracer.Start(bg, "GET /transfer")
			defer request.End()
			time.Sleep(time.Millisecond)
			assert.NoError(t, s.Run(ctx, "transfer", func(*safepoint.Worker) error { time.Sleep(time.Millisecond); return nil }))
		})
		time.Sleep(100 * time.Millisecond)
		return nil
	}))
	wg.Wait()

	root, begin, straggler, pause := r.only("safepoint checkpoint"), r.only("safepoint.begin"), r.only("safepoint.straggler"), r.only("worker.pause")
	assert.False(t, root.Parent().IsValid())
	assert.Equal(t, requester.SpanContext(), root.Links()[0].SpanContext)
	for _, name := range []string{"safepoint.begin", "vm.operation checkpoint", "safepoint.end"} {
		assertChild(t, root, r.only(name))
	}
	for _, child := range r.spans("safepoint.sync", "safepoint.straggler") {
		assertChild(t, begin, child)
	}
	assert.Len(t, r.spans("safepoint.sync"), int(attrs(begin)["fermata.attempts"].(int64)))
	assert.Contains(t, attrs(straggler)["code.stacktrace"], "time.Sleep")
	assert.Contains(t, attrs(straggler)["code.function.name"], "tracing_test.compact")
	assert.Subset(t, attrs(straggler), map[attribute.Key]any{"thread.name": "compactor", "fermata.cause": "blocked"})

	assertChild(t, r.only("GET /transfer"), pause)
	assert.Subset(t, attrs(pause), map[attribute.Key]any{"fermata.operation": "checkpoint", "fermata.straggler": "compactor", "fermata.slow": true})
	assert.Equal(t, root.SpanContext(), pause.Links()[0].SpanContext)
}

func TestFailuresSetTheStatus(t *testing.T) {
	r, s := newRig(t, always, tracing.WithSettings(testutil.Settings(t, "safepoint.*:threshold=1h, vm.operation:threshold=1h"))), quiet()
	require.NoError(t, s.StopTheWorld(bg, "under the threshold", nothing))
	require.NoError(t, s.Quiesce(bg, "under the threshold"))
	assert.Empty(t, r.spans())

	require.Error(t, s.StopTheWorld(bg, "fails", func(context.Context) error { return fmt.Errorf("disk %w", errors.New("full")) }))
	require.NoError(t, s.Run(bg, "stuck", func(*safepoint.Worker) error {
		assert.Error(t, s.StopTheWorld(testutil.Within(t, 100*time.Millisecond), "stalls", nothing))
		assert.Error(t, s.Quiesce(testutil.Within(t, 100*time.Millisecond), "swap"))
		return nil
	}))
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "disk full"}, r.only("safepoint fails").Status())
	assert.Equal(t, "*errors.errorString", attrs(r.only("vm.operation fails"))["error.type"])
	for _, name := range []string{"safepoint stalls", "vm.operation stalls", "vm.operation swap"} {
		assert.Contains(t, r.only(name).Status().Description, `"stuck"`)
		assert.Equal(t, "timeout", attrs(r.only(name))["error.type"])
	}
}

func TestEventsAndWaitsAreChildrenOfTheirRequest(t *testing.T) {
	r, rt := newRig(t, always), runtime.New()
	ctx, request := r.provider.Tracer("host").Start(bg, "request")
	time.Sleep(time.Millisecond)
	queried.Begin().End(ctx, query{"users\xff", math.MaxUint64, time.Second / 2, "no such table"})
	require.NoError(t, rt.HandshakeAll(ctx, "flush", func(*safepoint.Worker) {}))
	g := rt.NewGroup("tenant")
	g.Suspend()
	task, err := g.Go(ctx, "job", func(w *safepoint.Worker) error { return w.Sleep(ctx, 5*time.Millisecond) })
	require.NoError(t, err)
	time.Sleep(5 * time.Millisecond)
	g.Resume()
	require.NoError(t, task.Wait(bg))
	require.NoError(t, rt.Run(bg, "of no request", func(w *safepoint.Worker) error { return w.Sleep(bg, 5*time.Millisecond) }))
	request.End()
	require.NoError(t, rt.Close(bg))

	for _, name := range []string{"db.query", "vm.operation flush", "worker.block"} {
		assertChild(t, r.only("request"), r.only(name))
	}
	assertChild(t, r.only("request"), r.spans("task.queue")[0])
	assert.Equal(t, codes.Error, r.only("db.query").Status().Code)
	assert.Equal(t, map[attribute.Key]any{
		"fermata.table": "users\uFFFD", "fermata.rows": "18446744073709551615", "fermata.wait": 0.5,
		"fermata.error": "no such table", "error.type": "_OTHER",
	}, attrs(r.only("db.query")))
}

func TestTheBudgetKeepsTreesWholeAndPutsFailuresFirst(t *testing.T) {
	r, s := newRig(t, always, tracing.WithSpanBudget(100), tracing.WithSlow(time.Hour)), quiet()
	const stops, queries = 500, 500
	began := time.Now()
	for range queries {
		queried.Emit(bg, query{})
	}
	for range stops {
		require.NoError(t, s.StopTheWorld(bg, "plain", nothing))
	}
	require.Error(t, s.StopTheWorld(bg, "fails", func(context.Context) error { return errors.New("failure") }))
	r.only("safepoint fails")
	traced := len(r.spans("safepoint plain"))
	assert.Positive(t, traced, "a flood of events leaves room for stops")
	assert.Len(t, r.spans("safepoint.begin", "safepoint.sync", "safepoint.end"), 3*(traced+1))
	stats := r.Stats()
	assert.Equal(t, uint64(5*(stops+1)+queries), stats.Spans+stats.LeftOut)
	assert.Len(t, r.spans(), int(stats.Spans))
	assert.LessOrEqual(t, float64(stats.Spans), 100*(1+time.Since(began).Seconds()))
}

func TestAStopSeenInPartIsLeftOut(t *testing.T) {
	s, leave := quiet(), make(chan struct{})
	log := testutil.Listen(t, "safepoint.sync")
	w := s.Register("late")
	require.NoError(t, w.Enter(bg))
	go func() {
		defer close(leave)
		assert.NoError(t, s.StopTheWorld(bg, "op", nothing))
	}()
	testutil.Until(t, "an attempt fails", func() bool { return len(log.Events()) > 0 })
	r := newRig(t, always)
	w.Close()
	<-leave
	require.NoError(t, r.Close(bg))
	assert.Empty(t, r.spans())
	assert.Positive(t, r.Stats().LeftOut)
}

func TestSamplerKeepsSlowAndFailedStops(t *testing.T) {
	r, s := newRig(t, tracing.Sampler(sdktrace.TraceIDRatioBased(0.01)), tracing.WithSlow(200*time.Millisecond)), quiet()
	for range 1000 {
		require.NoError(t, s.StopTheWorld(bg, "plain", nothing))
	}
	require.NoError(t, s.StopTheWorld(bg, "slow", func(context.Context) error { compact(); return nil }))
	require.Error(t, s.StopTheWorld(bg, "fails", func(context.Context) error { return errors.New("failure") }))
	assert.Len(t, r.spans("safepoint slow", "vm.operation slow", "safepoint fails", "vm.operation fails"), 4)
	assert.Less(t, len(r.spans("safepoint plain")), 50)
	assert.Zero(t, r.Stats().LeftOut, "what is not sampled costs no budget")
}

// A hungExporter never returns until it is told to.
type hungExporter struct {
	tracetest.NoopExporter
	entered, proceed chan struct{}
	once             sync.Once
}

func (e *hungExporter) ExportSpans(context.Context, []span) error {
	e.once.Do(func() { close(e.entered) })
	<-e.proceed
	return nil
}

func TestAHungBackendDelaysNoStopAndNoClose(t *testing.T) {
	exporter := &hungExporter{entered: make(chan struct{}), proceed: make(chan struct{})}
	reader, meters := newMeters(t)
	b, err := tracing.Start(tracing.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))), meters)
	require.NoError(t, err)
	s := quiet()
	require.NoError(t, s.StopTheWorld(bg, "op", nothing))
	<-exporter.entered
	const storm = 30_000 // more than the buffer holds
	for range storm {
		require.NoError(t, s.StopTheWorld(bg, "op", nothing))
	}
	assert.Equal(t, int64(storm+1), collect(t, reader)["fermata.safepoint.begin.duration{operation=op,outcome=stopped}"])
	assert.Positive(t, collect(t, reader)["fermata.events.lost{}"])

	err = b.Close(testutil.Within(t, 10*time.Millisecond))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, "120000 events dropped")
	close(exporter.proceed)
	require.NoError(t, b.Close(bg))
}

func TestAGlobalProviderMayComeLater(t *testing.T) {
	if _, set := otel.GetTracerProvider().(*sdktrace.TracerProvider); set {
		t.Skip("a process has one first global provider")
	}
	b, err := tracing.Start()
	require.NoError(t, err)
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	reader, provider := newMeterProvider(t)
	otel.SetMeterProvider(provider)
	require.NoError(t, quiet().StopTheWorld(bg, "op", nothing))
	assert.Equal(t, int64(1), collect(t, reader)["fermata.safepoint.attempts{operation=op}"])
	require.NoError(t, b.Close(bg))
	assert.Len(t, recorder.Ended(), 5)
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	for want, option := range map[string]tracing.Option{
		"WithSpanBudget(0)": tracing.WithSpanBudget(0), "WithSlow(0s)": tracing.WithSlow(0),
		"WithTracerProvider(nil)": tracing.WithTracerProvider(nil), "WithMeterProvider(nil)": tracing.WithMeterProvider(nil),
	} {
		_, err := tracing.Start(option)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnIdleBridgeSavesUpNoMoreThanItsBudget(t *testing.T) {
	r := newRig(t, always, tracing.WithSpanBudget(1000))
	time.Sleep(600 * time.Millisecond)
	began := time.Now()
	for range 5000 {
		queried.Emit(bg, query{})
	}
	made := len(r.spans())
	assert.LessOrEqual(t, float64(made), 500+1000*time.Since(began).Seconds())
}

func TestAWaitForASlotNamesTheStopThatHeldThem(t *testing.T) {
	r, rt := newRig(t, always), runtime.New(runtime.WithSlots(1))
	ctx, _ := r.provider.Tracer("host").Start(bg, "request")
	var queued *runtime.Task
	require.NoError(t, rt.StopTheWorld(bg, "checkpoint", func(context.Context) (err error) {
		_, _ = rt.Go(bg, "takes the slot", func(*safepoint.Worker) error { return nil })
		queued, err = rt.Go(ctx, "queued", func(*safepoint.Worker) error { return nil })
		compact()
		return err
	}))
	require.NoError(t, queued.Wait(bg))
	require.NoError(t, rt.Close(bg))
	assert.Equal(t, "checkpoint", attrs(r.only("task.queue"))["fermata.operation"])
}
