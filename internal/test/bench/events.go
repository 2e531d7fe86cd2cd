package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	rtrace "runtime/trace"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

type three struct{ A, B, C int64 }

var threeInts = events.Define[three]("bench.three")

//go:noinline
func eventLoop(ctx context.Context, n int) {
	for i := range int64(n) {
		span := threeInts.Begin()
		span.End(ctx, three{i, i & 1023, 42})
	}
}

//go:noinline
func regionLoop(n int) {
	for range n {
		rtrace.StartRegion(bg, "bench.three").End()
	}
}

//go:noinline
func clockLoop(n int) {
	for range n {
		clock.Now()
		clock.Now()
	}
}

func threeEvents(n int) { eventLoop(bg, n) }

// subscribed runs a trial with a subscriber. A trial that drops events does not count.
func subscribed(text string, run trial) trial {
	return func() []float64 {
		for range 20 {
			sub := events.Subscribe(settings(text), func(events.Event) {})
			samples := run()
			check(sub.Close(bg))
			if sub.Stats().Dropped == 0 {
				return samples
			}
		}
		panic(fmt.Sprintf("the subscriber to %s keeps dropping events", text))
	}
}

func traced(run trial) trial {
	return func() []float64 {
		check(rtrace.Start(io.Discard))
		defer rtrace.Stop()
		return run()
	}
}

// withSDK runs a trial on the SDK with its usual batch processor, and an exporter that does nothing.
func withSDK(run func(trace.TracerProvider) trial) trial {
	return func() []float64 {
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(tracetest.NewNoopExporter()))
		defer func() { check(provider.Shutdown(bg)) }()
		return run(provider)()
	}
}

func threeSpans(provider trace.TracerProvider) trial {
	tracer := provider.Tracer("bench")
	return perCall(func(n int) {
		for i := range int64(n) {
			_, span := tracer.Start(bg, "bench.three")
			if span.IsRecording() {
				span.SetAttributes(attribute.Int64("a", i), attribute.Int64("b", i&1023), attribute.Int64("c", 42))
			}
			span.End()
		}
	})
}

var twoClockReads = floor("two clock reads", perCall(clockLoop))

func eventRows() []row {
	return []row{
		{name: "Event off, Begin+End", unit: "ns", ours: perCall(threeEvents), others: []contender{
			peer("runtime/trace region, off", 2, perCall(regionLoop)),
			peer("OpenTelemetry no-op span", 0, threeSpans(noop.NewTracerProvider())),
		}},
		{name: "Event on, three int64 fields, none dropped", unit: "ns", ours: subscribed("bench.three", perCall(threeEvents)), others: []contender{
			peer("JFR", 2.5, java("Events plain 1")),
			peer("runtime/trace region", 5, traced(perCall(regionLoop))),
			peer("OpenTelemetry SDK span", 35, withSDK(threeSpans)),
			twoClockReads,
		}},
		// A subscriber's events are garbage once it is done with them, and Go collects a bare heap every few milliseconds.
		{name: "Event on, the same in a process with 64 MiB of other data", unit: "ns", ours: func() []float64 {
			defer runtime.KeepAlive(make([]byte, 64<<20))
			return subscribed("bench.three", perCall(threeEvents))()
		}, others: []contender{peer("JFR", 0, java("Events plain 1")), twoClockReads}},
	}
}
