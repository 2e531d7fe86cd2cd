package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/spans"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
)

// startBridge gives the bridge a real meter provider too, since it always counts.
func startBridge(provider trace.TracerProvider, options ...tracing.Option) *tracing.Bridge {
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	return must(tracing.Start(append(options, tracing.WithTracerProvider(provider), tracing.WithMeterProvider(meters))...))
}

// requestStops stops one busy worker, which serves a traced request. It gives the times to
// safepoint, or else the pauses as the worker saw them.
func requestStops(bridged, wantPauses bool) trial {
	return withSDK(func(provider trace.TracerProvider) trial {
		return func() []float64 {
			if bridged {
				bridge := startBridge(provider)
				defer func() { check(bridge.Close(bg)) }()
			}
			ctx, request := provider.Tracer("bench").Start(bg, "request")
			defer request.End()
			s, l := safepoint.New(), new(load)
			var pauses []float64
			stopped := false // guarded by the stops
			l.goroutines(1, func() {
				check(s.Run(ctx, "request", func(w *worker) error {
					for !l.over.Load() {
						start := time.Now()
						w.Poll()
						if stopped {
							pauses, stopped = append(pauses, since(start)), false
						}
					}
					return nil
				}))
			})
			waits := repeat(window, time.Millisecond, func() (ns float64) {
				start := time.Now()
				check(s.StopTheWorld(bg, "bench", func(context.Context) error { ns, stopped = since(start), true; return nil }))
				return ns
			})
			l.stop()
			if wantPauses {
				return pauses
			}
			return waits
		}
	})
}

// bridgedSpans times events from emitting until the SDK has their spans, with no budget.
func bridgedSpans(provider trace.TracerProvider) trial {
	const batch = 4096 // the bridge's buffer holds that many
	return func() []float64 {
		bridge := startBridge(provider, tracing.WithSettings(settings("bench.three")), tracing.WithSpanBudget(1<<30))
		samples := perCall(func(n int) {
			for ; n > 0; n -= batch {
				threeEvents(min(n, batch))
				check(bridge.Flush(bg))
			}
		})()
		check(bridge.Close(bg))
		if bridge.Stats().Dropped+bridge.Stats().LeftOut != 0 {
			panic("the bridge lost events")
		}
		return samples
	}
}

// A backend counts the host's spans, and takes as long over a batch as a nearby Collector.
type backend struct{ hostSpans atomic.Int64 }

func (b *backend) ExportSpans(_ context.Context, batch []sdktrace.ReadOnlySpan) error {
	for _, s := range batch {
		if s.InstrumentationScope().Name != spans.Scope {
			b.hostSpans.Add(1)
		}
	}
	time.Sleep(10 * time.Millisecond)
	return nil
}

func (*backend) Shutdown(context.Context) error { return nil }

// storm stops 1,000 requests back to back for d, on the SDK's default queue. A request lasts
// about a second, and wakes often enough that each stop holds it. storm returns the percentage
// of the requests' own spans that arrived, and the MiB gained by its last moment.
func storm(d time.Duration) (arrived, mebibytes float64) {
	before, sink, s, l := heap(), new(backend), safepoint.New(), new(load)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(sink))
	bridge, tracer := startBridge(provider), provider.Tracer("host")
	var requests atomic.Int64
	l.goroutines(1000, func() {
		for !l.over.Load() {
			ctx, span := tracer.Start(bg, "request")
			end := time.Now().Add(rand.N(2 * time.Second))
			check(s.Run(ctx, "request", func(w *worker) (err error) {
				for err == nil && time.Now().Before(end) { // not l.over: a thousand spans would end at once
					err = w.Sleep(ctx, 2*time.Millisecond)
				}
				return err
			}))
			span.End()
			requests.Add(1)
		}
	})
	var stopper sync.WaitGroup
	stopper.Go(func() {
		for !l.over.Load() {
			check(s.StopTheWorld(bg, "storm", func(context.Context) error { time.Sleep(3 * time.Millisecond); return nil }))
		}
	})
	time.Sleep(d)
	mebibytes = (heap() - before) / (1 << 20)
	l.stop()
	stopper.Wait()
	check(bridge.Close(bg))
	check(provider.Shutdown(bg))
	return 100 * float64(sink.hostSpans.Load()) / float64(requests.Load()), mebibytes
}

func stormMemory(d time.Duration) trial {
	return func() []float64 {
		_, mebibytes := storm(d)
		return one(mebibytes)
	}
}

func tracingRows() []row {
	onAgainstOff := func(name string, pauses bool) row {
		return row{name: name + " with the bridge on", unit: "ns", tails: true, ours: requestStops(true, pauses), others: []contender{
			peer("with it off", 1/1.1, requestStops(false, pauses)),
		}}
	}
	const stormName = "Bridge in a storm of stops with 1,000 held requests, "
	return []row{
		onAgainstOff("Time to safepoint", false),
		onAgainstOff("Pause length", true),
		{name: "Bridge's cost per span, off the workers", unit: "ns", ours: withSDK(bridgedSpans), others: []contender{
			peer("the bare SDK", 1/1.5, withSDK(threeSpans)),
		}},
		{name: stormName + "host spans kept", unit: "%", more: true, maxRounds: 1, ours: func() []float64 {
			arrived, _ := storm(10 * time.Second)
			return one(arrived)
		}, others: []contender{peer("all", 1, limit(100))}},
		{name: stormName + "memory at 15 s", unit: "MiB", maxRounds: 3, ours: stormMemory(15 * time.Second), others: []contender{
			peer("at 3 s", 0.8, stormMemory(3*time.Second)),
		}},
		ledgerRow(),
	}
}
