package analysis_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	goruntime "runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/internal/analysis"
	"github.com/fermata-go/fermata/internal/analysis/source"
	"github.com/fermata-go/fermata/internal/test/testutil"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

type worker = safepoint.Worker

// long is far above what a busy machine adds by itself.
const long = 250 * time.Millisecond

var (
	bg       = context.Background()
	served   = events.Define[struct{}]("http.request")
	rendered = events.Define[struct{}]("page.render")
	victim   = trace.TraceID{0xab, 15: 1}
)

// A scene is a service in which one cause is planted, and one request suffers it.
type scene struct {
	*testing.T
	tracer trace.Tracer // nil if the request has no span
	victim trace.TraceID
	rt     *runtime.Runtime
	wg     sync.WaitGroup
	over   atomic.Bool
}

func (s *scene) request(fn func(*worker)) {
	ctx := trace.ContextWithSpanContext(bg, trace.NewSpanContext(trace.SpanContextConfig{TraceID: victim, SpanID: trace.SpanID{1}}))
	if s.tracer == nil {
		defer served.Begin().End(ctx, struct{}{})
	} else {
		var span trace.Span
		ctx, span = s.tracer.Start(bg, "GET /", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		s.victim = span.SpanContext().TraceID()
	}
	assert.NoError(s, s.rt.Run(ctx, "get", func(w *worker) error { fn(w); return nil }))
}

// background starts a worker, and returns once it is inside.
func (s *scene) background(name string, fn func(*worker)) {
	inside := make(chan struct{})
	s.wg.Go(func() {
		_ = s.rt.Synchronizer.Run(bg, name, func(w *worker) error { close(inside); fn(w); return nil })
	})
	<-inside
}

// requestDuringAttempt has a request arrive while a stop waits for its late workers.
func (s *scene) requestDuringAttempt() {
	s.wg.Go(func() {
		for s.rt.Synchronizer.Run(testutil.Within(s, 20*time.Millisecond), "probe", func(*worker) error { return nil }) == nil {
			time.Sleep(time.Millisecond)
		}
		s.request(func(*worker) {})
	})
	_ = s.rt.StopTheWorld(testutil.Within(s, 3*long), "checkpoint", func(context.Context) error { return nil })
}

//go:noinline
func rank(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		continue
	}
}

//go:noinline
func spin(over *atomic.Bool) {
	for !over.Load() {
		continue
	}
}

func record(t *testing.T, settings string, fn func()) *source.Source {
	rec, err := recording.Start(recording.WithSettings(testutil.Settings(t, settings)))
	require.NoError(t, err)
	fn()
	require.NoError(t, rec.Close(bg))
	var file bytes.Buffer
	_, err = rec.WriteTo(&file)
	require.NoError(t, err)
	return source.Bytes("memory", file.Bytes())
}

type node struct{ left, right *node }

func grow(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{grow(depth - 1), grow(depth - 1)}
}

// litter allocates large objects for a while. Small ones would cost more than their collection under the race detector.
func litter(w *worker) {
	for began := time.Now(); time.Since(began) < 2*long; w.Poll() {
		goruntime.KeepAlive(make([]*node, 1<<15))
	}
}

// A finding is what a verdict must be.
type finding struct {
	cause analysis.Cause
	says  string
}

// TestPlantedCauses plants each cause twice: with events alone, and with fermata.Start and a span.
func TestPlantedCauses(t *testing.T) {
	for _, test := range []struct {
		name   string
		plant  func(*scene)
		cause  analysis.Cause
		says   string
		traced finding // if Go's trace shows more
	}{
		{"a loop with no poll", func(s *scene) {
			s.background("ranker", func(*worker) { rank(long) })
			s.requestDuringAttempt()
		}, analysis.MissingPoll, `"ranker" kept "checkpoint" waiting.*Add a poll in analysis_test.rank, explain_test.go:\d+`, finding{}},

		{"an undeclared blocking call", func(s *scene) {
			s.background("fetcher", func(*worker) { time.Sleep(long) })
			s.requestDuringAttempt()
		}, analysis.UndeclaredWait, `"fetcher".*explain_test.go:\d+ inside Blocking`, finding{}},

		{"a mutex held across a poll", func(s *scene) {
			var mu sync.Mutex
			for range 2 {
				s.background("locker", func(w *worker) {
					for !s.over.Load() {
						mu.Lock()
						time.Sleep(time.Millisecond)
						w.Poll()
						mu.Unlock()
					}
				})
			}
			s.requestDuringAttempt()
		}, analysis.PlainMutex, `with w.Lock in analysis_test.*explain_test.go:\d+`, finding{}},

		{"a long operation", func(s *scene) {
			_ = s.rt.StopTheWorld(bg, "checkpoint", func(context.Context) error {
				s.wg.Go(func() { s.request(func(*worker) {}) })
				time.Sleep(long)
				return nil
			})
		}, analysis.LongOperation, `"checkpoint", requested from analysis_test.*explain_test.go:\d+, held every worker`, finding{}},

		{"a long operation, while queued", func(s *scene) {
			_ = s.rt.StopTheWorld(bg, "checkpoint", func(context.Context) error {
				_, _ = s.rt.Go(bg, "innocent", func(*worker) error { return nil })
				s.wg.Go(func() { s.request(func(*worker) {}) })
				time.Sleep(long)
				return nil
			})
		}, analysis.LongOperation, `"checkpoint"`, finding{}},

		{"a saturated queue", func(s *scene) {
			batch := s.rt.NewGroup("batch", runtime.WithWeight(20))
			for range 4 {
				_, _ = batch.Go(bg, "crunch", func(w *worker) error {
					for !s.over.Load() {
						w.Poll()
					}
					return nil
				})
			}
			s.request(func(w *worker) {
				for began := time.Now(); time.Since(began) < long; {
					w.Poll()
				}
			})
		}, analysis.SaturatedQueue, `mostly to "crunch" in group "batch"`, finding{}},

		{"a slow declared call", func(s *scene) {
			s.request(func(w *worker) { w.Blocking("payments API", func() { time.Sleep(long) }) })
		}, analysis.SlowCall, `on "payments API"`, finding{analysis.Sleep, `sleeping in analysis_test`}},

		{"a slow declared call in an event", func(s *scene) {
			s.request(func(w *worker) {
				time.Sleep(long / 10)
				defer rendered.Begin().End(w.Context(), struct{}{})
				w.Blocking("templates", func() { time.Sleep(long) })
			})
		}, analysis.SlowCall, `on "templates", in page.render`, finding{analysis.Sleep, `sleeping in analysis_test`}},

		{"a slow event", func(s *scene) {
			s.request(func(w *worker) {
				time.Sleep(long / 10)
				defer rendered.Begin().End(w.Context(), struct{}{})
				time.Sleep(long)
			})
		}, analysis.OwnEvent, "page.render", finding{analysis.Sleep, `sleeping 2 times in analysis_test`}},

		{"heavy GC", func(s *scene) {
			defer debug.SetGCPercent(debug.SetGCPercent(2))
			kept := grow(19)
			s.request(litter)
			goruntime.KeepAlive(kept)
		}, analysis.Unknown, `Meanwhile .*, which may have nothing to do with it`, finding{analysis.Collector, `Allocate less in analysis_test.litter`}},

		{"busy goroutines outside the library", func(s *scene) {
			for range 8 * goruntime.GOMAXPROCS(0) {
				s.wg.Go(func() { spin(&s.over) })
			}
			s.request(func(w *worker) {
				for began := time.Now(); time.Since(began) < 2*long; {
					w.Poll()
				}
			})
		}, analysis.Unknown, `Meanwhile goroutines waited up to .*, which may have nothing`, finding{analysis.Crowding, `goroutines in analysis_test.spin`}},

		{"its own slow code, beside an innocent stop", func(s *scene) {
			s.wg.Go(func() { _ = s.rt.HandshakeAll(bg, "flush", func(*worker) {}) })
			_ = s.rt.StopTheWorld(bg, "checkpoint", func(context.Context) error { return nil })
			s.request(func(*worker) { time.Sleep(long) })
		}, analysis.Unknown, "computing or in a wait that it did not declare", finding{analysis.Sleep, `sleeping in analysis_test`}},

		{"nothing wrong", func(s *scene) { s.request(func(w *worker) { w.Poll() }) }, analysis.NothingWrong, "Nothing stands out", finding{}},
	} {
		play := func(t *testing.T, tracer trace.Tracer) trace.TraceID {
			s := &scene{T: t, tracer: tracer, victim: victim, rt: runtime.New(runtime.WithSlots(1), runtime.WithSafepoint(
				safepoint.WithPatience(long, long), safepoint.OnStall(func(*safepoint.StallError) {})))}
			test.plant(s)
			s.over.Store(true)
			s.wg.Wait()
			require.NoError(t, s.rt.Close(bg))
			return s.victim
		}
		check := func(t *testing.T, src *source.Source, id trace.TraceID, want finding) {
			for _, q := range []analysis.Question{{Top: 1}, {Trace: analysis.TraceID(id)}} {
				e := explain(t, src, q)[0]
				assert.Equal(t, analysis.TraceID(id), e.Trace)
				want.check(t, e)
			}
		}
		t.Run(test.name, func(t *testing.T) {
			goruntime.GC()
			check(t, record(t, "default", func() { play(t, nil) }), victim, finding{test.cause, test.says})
		})
		t.Run(test.name+", traced", func(t *testing.T) {
			goruntime.GC()
			s := serve(t)
			id := play(t, s.tracer)
			check(t, s.dump(), id, cmp.Or(test.traced, finding{test.cause, test.says}))
		})
	}
}

func TestWithTheDefaultPatienceTheStopItselfIsExplained(t *testing.T) {
	src := record(t, "default, worker.block:off", func() {
		s := &scene{T: t, rt: runtime.New()}
		s.background("ranker", func(*worker) { rank(long) })
		require.NoError(t, s.rt.StopTheWorld(bg, "checkpoint", func(context.Context) error { return nil }))
		s.request(func(*worker) {})
		s.wg.Wait()
	})
	explanations, err := analysis.Explain(bg, src, &analysis.Question{Top: 1})
	require.NoError(t, err)
	assert.Equal(t, []string{"worker.block was off.", "Not recorded: task.queue under 1ms."}, explanations[0].Caveats)
	assert.Equal(t, analysis.MissingPoll, explanations[len(explanations)-1].Verdict.Cause)
}

func TestSamplesNameTheirWorkerStateAndLabels(t *testing.T) {
	rt := runtime.New()
	early := make(chan struct{})
	before, err := rt.Go(bg, "began earlier", func(*worker) error { early <- struct{}{}; <-early; rank(long); return nil })
	require.NoError(t, err)
	<-early
	src := record(t, "profile", func() {
		time.Sleep(long / 4) // for the profilers to start
		close(early)
		require.NoError(t, before.Wait(bg))
		require.NoError(t, rt.Run(bg, "sleeper", func(w *worker) error { return w.Sleep(bg, long) }))
		task, _ := rt.Go(pprof.WithLabels(bg, pprof.Labels("tenant", "a")), "ranker", func(*worker) error { rank(long); return nil })
		require.NoError(t, task.Wait(bg))
	})
	top := func(view analysis.View, filter analysis.SampleFilter) *analysis.Sample {
		samples, err := analysis.ReadSamples(bg, src, &filter)
		require.NoError(t, err)
		require.NotEmpty(t, samples.Views[view], "%+v", filter)
		return samples.Views[view][0]
	}
	assert.Equal(t, "ranker", top(analysis.CPU, analysis.SampleFilter{Label: "tenant=a"}).Worker)
	assert.Equal(t, "began earlier", top(analysis.CPU, analysis.SampleFilter{Worker: "BEGAN*"}).Worker)
	sleeper := top(analysis.Wall, analysis.SampleFilter{State: "timed_waiting"})
	assert.Equal(t, "sleeper", sleeper.Worker)
	assert.Contains(t, sleeper.Stack.Frames[0].Function, "TestSamplesNameTheirWorkerStateAndLabels")
	assert.Greater(t, top(analysis.Wall, analysis.SampleFilter{Worker: "ranker"}).Worst, long/2, "the sample waited for a safe point")

	var window analysis.SampleFilter
	require.NoError(t, errors.Join(window.From.UnmarshalText([]byte("10ms")), window.To.UnmarshalText([]byte("30ms"))))
	samples, err := analysis.ReadSamples(bg, src, &window)
	require.NoError(t, err)
	assert.Equal(t, 20*time.Millisecond, samples.End.Sub(samples.Start), "pprof gives shares of this time")
}

func TestCPUSamplesGiveWayToTheHost(t *testing.T) {
	logged := testutil.CaptureLog(t)
	var hosts bytes.Buffer
	require.NoError(t, pprof.StartCPUProfile(&hosts))
	src := record(t, "profile.cpu:period=10ms", func() { rank(long / 4) })
	assert.Error(t, pprof.StartCPUProfile(io.Discard), "the host's is still running")
	pprof.StopCPUProfile()

	samples, err := analysis.ReadSamples(bg, src, new(analysis.SampleFilter))
	require.NoError(t, err)
	assert.Equal(t, []string{"Some CPU samples are missing: another CPU profile is being taken, and a process can have only one."}, samples.Notes(analysis.CPU))
	assert.Equal(t, 1, bytes.Count([]byte(logged.String()), []byte("gives way")))

	record(t, "default", func() { require.NoError(t, pprof.StartCPUProfile(io.Discard), "off by default") })
	pprof.StopCPUProfile()
}
