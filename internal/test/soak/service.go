//go:build unix

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

const dirLimit = 4 << 20

var moved = events.Define[struct{ Note string }]("soak.transfer")

func insist(ok bool, format string, args ...any) {
	if !ok {
		fmt.Fprintf(os.Stderr, "FAILED: "+format+"\n", args...)
		os.Exit(1)
	}
}

func check(err error) { insist(err == nil, "%v", err) }

func settings(text string) events.Settings {
	s, err := events.ParseSettings(text)
	check(err)
	return s
}

type service struct {
	ledger   *ledger
	rt       *runtime.Runtime
	groups   []*runtime.Group
	recorder *recording.Recorder
	tracer   trace.Tracer
	metrics  *sdkmetric.ManualReader
	backend  *backend

	over    chan struct{}
	wg      sync.WaitGroup
	emitted atomic.Uint64
	mu      sync.Mutex
	counts  map[string]int
}

func (s *service) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

// every calls fn at random, period apart on average, until the end.
func (s *service) every(period time.Duration, fn func()) {
	s.wg.Go(func() {
		for {
			select {
			case <-s.over:
				return
			case <-time.After(rand.N(2 * period)):
				fn()
			}
		}
	})
}

func serve(dir string, length time.Duration) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the supervisor has gone
	}()
	report := log.New(os.Stdout, "", log.LstdFlags)
	slog.SetDefault(slog.New(slog.DiscardHandler)) // the faults are meant
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {}))
	ctx, goroutines := context.Background(), goruntime.NumGoroutine()

	s := &service{ledger: openLedger(filepath.Join(dir, "ledger.json")), backend: startBackend(), metrics: sdkmetric.NewManualReader(), over: make(chan struct{}), counts: map[string]int{}}
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(s.backend.URL), otlptracehttp.WithRetry(otlptracehttp.RetryConfig{}))
	check(err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(tracing.Sampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0.1)))))
	bridge, err := tracing.Start(tracing.WithTracerProvider(provider), tracing.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.metrics))))
	check(err)
	s.recorder, err = recording.Start(recording.WithMaxBytes(1<<20), recording.WithDir(filepath.Join(dir, "stream")), recording.WithDirLimit(dirLimit),
		recording.WithTrigger(settings("safepoint.stall"), filepath.Join(dir, "dumps"), 5*time.Second))
	check(err)
	var handled atomic.Uint64
	sub := events.Subscribe(settings("soak.transfer"), func(events.Event) {
		if n := handled.Add(1); n%100_000 == 0 {
			time.Sleep(200 * time.Millisecond)
			panic("a subscriber's bug")
		}
	})
	s.tracer, s.rt = provider.Tracer("soak"), runtime.New(runtime.WithSafepoint(safepoint.WithTimeout(time.Second)))
	s.groups = []*runtime.Group{s.rt.NewGroup("a"), s.rt.NewGroup("b", runtime.WithWeight(3)), s.rt.NewGroup("c", runtime.WithSlotLimit(1), runtime.WithQueueLimit(4))}

	s.startWork()
	s.startOperations()
	s.startFaults()
	growth := watchGrowth(length)
	close(s.over)
	s.wg.Wait()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	check(s.rt.Close(ctx))
	check(s.ledger.checkpoint(ctx, s.rt.Synchronizer))
	check(sub.Close(ctx))
	check(bridge.Close(ctx))
	_ = s.recorder.Close(ctx) // it reports the full disk
	_ = provider.Shutdown(ctx)
	s.backend.Close()

	stats, recorded := sub.Stats(), s.recorder.Stats()
	report.Printf("%s; %+v; %+v; %+v", growth, stats, recorded, bridge.Stats())
	insist(stats.Delivered == handled.Load() && stats.Delivered+stats.Dropped == s.emitted.Load(), "%d events were emitted and %d handled", s.emitted.Load(), handled.Load())
	insist(recorded.Dropped == 0 && recorded.Streamed+recorded.Unstreamed == recorded.Recorded, "the recorder's accounts do not add up")
	insist(recorded.DiskErrors > 0 && recorded.Streamed > 0 && s.backend.served.Load() > 0, "the disk never filled, or nothing got through")
	for _, what := range slices.Sorted(maps.Keys(s.counts)) {
		report.Printf("%10d %s", s.counts[what], what)
	}
	for _, what := range []string{"checkpoint: ok", "handshake: ok", "handshake all: ok", "quiesce: ok", "after quiesce", "task: ok", "task: failed", "dump"} {
		insist(s.counts[what] > 0, "there was no %s", what)
	}
	for goruntime.NumGoroutine() > goroutines+1 { // an HTTP client's may linger
		insist(ctx.Err() == nil, "%d goroutines are left of %d", goruntime.NumGoroutine(), goroutines)
		time.Sleep(10 * time.Millisecond)
	}
}

// watchGrowth samples for length, and compares the last third of it with the one before.
// The first is left out, since buffers are still filling.
func watchGrowth(length time.Duration) string {
	const samples = 60
	var heaps, goroutines []int
	for range samples {
		time.Sleep(length / samples)
		goruntime.GC()
		var m goruntime.MemStats
		goruntime.ReadMemStats(&m)
		heaps, goroutines = append(heaps, int(m.HeapAlloc>>10)), append(goroutines, goruntime.NumGoroutine())
	}
	thirds := func(values []int) (middle, last int) {
		median := func(values []int) int { return slices.Sorted(slices.Values(values))[len(values)/2] }
		return median(values[samples/3 : 2*samples/3]), median(values[2*samples/3:])
	}
	heapBefore, heapAfter := thirds(heaps)
	before, after := thirds(goroutines)
	summary := fmt.Sprintf("heap %d then %d KiB, goroutines %d then %d", heapBefore, heapAfter, before, after)
	insist(heapAfter <= heapBefore*5/4+8<<10 && after <= before*5/4+20, "it grows: %s", summary)
	return summary
}
