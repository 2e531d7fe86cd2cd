package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
)

type twenty struct {
	A, B, C, D, E, F, G, H int64
	I, J, K, L             int32
	M, N, O, P             float64
	Q, R                   bool
	S, T                   string
}

var (
	noFields     = events.Define[struct{}]("variety.none")
	twentyFields = events.Define[twenty]("variety.twenty")
)

func emitting[T any](t *events.Type[T], fields T) func(int) {
	return func(n int) {
		for range n {
			t.Begin().End(bg, fields)
		}
	}
}

// spread divides n calls among so many goroutines, so that perCall gives the time per call in all.
func spread(goroutines int, loop func(int)) trial {
	return func() []float64 {
		const n = 10_000_000
		return one(timed(func() { on(goroutines, loop)(n / goroutines) }) / n)
	}
}

func withProcessors(n int, run trial) trial {
	return func() []float64 {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(n))
		return run()
	}
}

// fourSubscribers times bursts that fit in each buffer, since four readers and a writer need more than two cores.
func fourSubscribers() []float64 {
	const bursts, each = 20, 100_000
	var subs []*events.Subscription
	for range 4 {
		subs = append(subs, events.Subscribe(settings("bench.three"), func(events.Event) {}))
	}
	var ns float64
	for range bursts {
		ns += timed(func() { threeEvents(each) })
		for _, sub := range subs {
			check(sub.Flush(bg))
		}
	}
	for _, sub := range subs {
		check(sub.Close(bg))
		if sub.Stats().Delivered != bursts*each {
			panic("a subscriber lost events")
		}
	}
	return one(ns / (bursts * each))
}

type depthKey int

func varietyRows() (rows []row) {
	event := func(name string, run trial) {
		rows = append(rows, row{name: "Variety: event " + name, unit: "ns", ours: recorded("bench.*, variety.*", run), others: []contender{twoClockReads}})
	}
	event("with no field", perCall(emitting(noFields, struct{}{})))
	event("with 20 mixed fields", perCall(emitting(twentyFields, twenty{S: table, T: statement})))
	event("with two 4 KiB strings", perCall(emitting(twoStrings, query{strings.Repeat("a", 4096), strings.Repeat("b", 4096)})))
	event("of 1,000 types in turn", func() []float64 {
		types := make([]*events.Type[three], 1000)
		for i := range types {
			types[i] = events.Define[three](fmt.Sprint("variety.type", i))
		}
		return perCall(func(n int) {
			for i := range n {
				types[i%1000].Begin().End(bg, three{})
			}
		})()
	})
	event("for 4 recorders", recorded("bench.*", recorded("bench.*", recorded("bench.*", perCall(threeEvents)))))
	rows = append(rows, row{name: "Variety: event for 4 subscribers, none dropped", unit: "ns", ours: fourSubscribers, others: []contender{twoClockReads}})
	event("from 10,000 goroutines, per event in all", spread(10_000, threeEvents))
	ctx := trace.ContextWithSpanContext(bg, trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	for i := range 20 {
		ctx = context.WithValue(ctx, depthKey(i), i)
	}
	event("in a span 20 contexts deep", perCall(func(n int) { eventLoop(ctx, n) }))
	event("as an instant", perCall(func(n int) {
		for range n {
			threeInts.Emit(bg, three{})
		}
	}))
	stops := func(how string, processors int, gap time.Duration) {
		rows = append(rows, row{name: "Variety: time to safepoint, 100 busy tasks" + how, unit: "ns", tails: true, ours: withProcessors(processors, stopsAmongTasks(100, gap)), others: []contender{
			peer("Go's own stop", 0, withProcessors(processors, goStops(100))),
		}})
	}
	for _, processors := range []int{1, 16} {
		at := fmt.Sprint(" at GOMAXPROCS ", processors)
		event("from as many goroutines"+at+", per event in all", withProcessors(processors, spread(processors, threeEvents)))
		stops(at, processors, time.Millisecond)
	}
	stops(" at GOMAXPROCS 16, 70 ms apart", 16, 70*time.Millisecond) // longer than any rest after a stop
	return rows
}
