package main

import (
	"fmt"
	"os"
	"runtime"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/fermata-go/fermata"
)

var (
	sampleNone = sdktrace.ParentBased(sdktrace.NeverSample())
	sampleAll  = sdktrace.ParentBased(sdktrace.AlwaysSample())
)

// fourAttributes is made once, so that the rows count only what a provider allocates. A recording holds three of them.
var fourAttributes = []trace.SpanStartOption{trace.WithAttributes(
	attribute.String("http.request.method", "GET"), attribute.String("http.route", "/items/{id}"),
	attribute.String("url.path", "/items/42"), attribute.Int("http.response.status_code", 200),
)}

// A spanTrial measures a tracer. Its Fermata is nil if the tracer is a peer's.
type spanTrial func(trace.Tracer, *fermata.Fermata) []float64

// sdkOptions is the usual batch processor, with an exporter that does nothing.
func sdkOptions(sampler sdktrace.Sampler) []sdktrace.TracerProviderOption {
	return []sdktrace.TracerProviderOption{sdktrace.WithBatcher(tracetest.NewNoopExporter()), sdktrace.WithSampler(sampler)}
}

func (run spanTrial) onSDK(sampler sdktrace.Sampler) trial {
	return func() []float64 {
		provider := sdktrace.NewTracerProvider(sdkOptions(sampler)...)
		defer func() { check(provider.Shutdown(bg)) }()
		return run(provider.Tracer("bench"), nil)
	}
}

func (run spanTrial) onFermata(sampler sdktrace.Sampler) trial {
	return func() []float64 {
		f := must(fermata.Start(bg, fermata.WithSDK(sdkOptions(sampler)...)))
		defer func() { check(f.Shutdown(bg)) }()
		return run(f.TracerProvider().Tracer("bench"), f)
	}
}

func (run spanTrial) switchedOff(sampler sdktrace.Sampler) trial {
	return func() []float64 {
		check(os.Setenv("FERMATA_DISABLED", "true"))
		defer func() { check(os.Unsetenv("FERMATA_DISABLED")) }()
		return spanTrial(func(tracer trace.Tracer, _ *fermata.Fermata) []float64 { return run(tracer, nil) }).onFermata(sampler)()
	}
}

func (run spanTrial) onNoop() contender {
	return floor("OpenTelemetry's no-op span", func() []float64 { return run(noop.NewTracerProvider().Tracer("bench"), nil) })
}

// makeSpans makes n spans, in requests of so many each.
func makeSpans(tracer trace.Tracer, n, perRequest int) {
	for range n / perRequest {
		ctx, request := tracer.Start(bg, "GET /items/{id}", fourAttributes...)
		for range perRequest - 1 {
			_, child := tracer.Start(ctx, "lookup", fourAttributes...)
			child.End()
		}
		request.End()
	}
}

func timePerSpan(perRequest int) spanTrial {
	return func(tracer trace.Tracer, f *fermata.Fermata) []float64 {
		made := 0
		samples := perCall(func(n int) {
			makeSpans(tracer, n*perRequest, perRequest)
			made += n * perRequest
		})()
		if f != nil && f.Stats().Recording.Recorded < uint64(made) {
			panic(fmt.Sprintf("of %d spans, the recorder has %+v", made, f.Stats().Recording))
		}
		return one(samples[0] / float64(perRequest))
	}
}

func allocationsPerSpan(tracer trace.Tracer, _ *fermata.Fermata) []float64 {
	const n = 100_000
	makeSpans(tracer, n, 1) // the ring fills
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	makeSpans(tracer, n, 1)
	runtime.ReadMemStats(&after)
	return one(float64(after.Mallocs-before.Mallocs) / n)
}

// An excess is more of something than Fermata has room for.
type excess struct {
	name string
	n    int
	room int                                      // how many it may keep; it must count the rest
	make func(_ trace.Tracer, n int) (end func()) // memory is measured before end is called
	left func(fermata.Stats) uint64
}

var excesses = []excess{
	{"a million spans that never end", 1_000_000, 65_536, func(tracer trace.Tracer, n int) func() {
		for range n {
			tracer.Start(bg, "forgotten", fourAttributes...)
		}
		return func() {}
	}, func(s fermata.Stats) uint64 { return s.Untracked }},

	{"a trace of 100,000 spans", 100_000, 1024, func(tracer trace.Tracer, n int) func() {
		ctx, request := tracer.Start(bg, "batch", fourAttributes...)
		for range n - 1 {
			_, child := tracer.Start(ctx, "item", fourAttributes...)
			child.End()
		}
		request.SetStatus(codes.Error, "so that it is exported")
		return func() { request.End() }
	}, func(s fermata.Stats) uint64 { return s.SpansLeftOut }},

	{"100,000 names", 100_000, 1000, func(tracer trace.Tracer, n int) func() {
		for i := range n {
			_, request := tracer.Start(bg, fmt.Sprint("GET /items/", i))
			request.End()
		}
		return func() {}
	}, func(s fermata.Stats) uint64 { return s.Unnamed }},
}

// memory gives the MiB that so many times the excess add, the ring's included.
func (e excess) memory(times int) spanTrial {
	return func(tracer trace.Tracer, _ *fermata.Fermata) []float64 {
		before := heap()
		defer e.make(tracer, times*e.n)()
		return one(max(heap()-before, 0) / (1 << 20))
	}
}

// counted gives the percentage of what had no room that Stats counts.
func (e excess) counted(tracer trace.Tracer, f *fermata.Fermata) []float64 {
	e.make(tracer, e.n)()
	return one(100 * float64(e.left(f.Stats())) / float64(e.n-e.room))
}

func spanRows() []row {
	alone, ofFive, allocations := timePerSpan(1), timePerSpan(5), spanTrial(allocationsPerSpan)
	unsampled := func(name, unit string, run spanTrial, target float64) row {
		return row{name: "Spans: " + name, unit: unit, ours: run.onFermata(sampleNone), others: []contender{
			peer("the SDK's sampled span", target, run.onSDK(sampleAll)), peer("the SDK's unsampled span", 0, run.onSDK(sampleNone)), run.onNoop(),
		}}
	}
	level := func(name string, target float64, ours trial, sampler sdktrace.Sampler) row {
		return row{name: "Spans: " + name, unit: "ns", ours: ours, others: []contender{peer("the bare SDK", target, alone.onSDK(sampler)), alone.onNoop()}}
	}
	rows := []row{
		unsampled("unsampled, with four attributes, recorded", "ns", alone, 4),
		unsampled("the same, as one of a request's five", "ns", ofFive, 4),
		unsampled("allocations of an unsampled one", "allocs", allocations, 0),
		level("sampled, and recorded", 1/1.25, alone.onFermata(sampleAll), sampleAll),
		level("switched off, sampled", 1/1.05, alone.switchedOff(sampleAll), sampleAll),
		level("switched off, unsampled", 1/1.05, alone.switchedOff(sampleNone), sampleNone),
	}
	rows = append(rows, serviceRows()...)
	for _, e := range excesses {
		rows = append(rows, row{name: "Spans: memory of " + e.name, unit: "MiB", maxRounds: 1, ours: e.memory(1).onFermata(sampleNone), others: []contender{
			peer("twice the ring", 1, limit(32)), peer("three times as many", 0, e.memory(3).onFermata(sampleNone)),
			floor("the SDK, which drops them", e.memory(1).onSDK(sampleNone)),
		}}, row{name: "Spans: excess counted of " + e.name, unit: "%", more: true, maxRounds: 1, ours: spanTrial(e.counted).onFermata(sampleNone), others: []contender{
			peer("all", 1, limit(100)),
		}})
	}
	return rows
}
