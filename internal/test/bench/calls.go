package main

// Each public call that has no row beside a peer, timed one call at a time for its tails.

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/events"
	"github.com/fermata-go/fermata/events/recording"
	fermata "github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
	"github.com/fermata-go/fermata/tracing"
	"github.com/fermata-go/fermata/tracing/inspect"
)

// each times calls one by one, less the cost of the timing: up to 200,000, for 40 ms.
func each(call func()) (samples []float64) {
	empty := make([]float64, 1000)
	for i := range empty {
		empty[i] = timed(func() {})
	}
	overhead := quantile(empty, 0.5)
	for start := time.Now(); len(samples) < 200_000 && (len(samples) < 2 || time.Since(start) < 40*time.Millisecond); {
		samples = append(samples, max(timed(call)-overhead, 0))
	}
	return samples
}

// A fixture calls use with something of a size, and then clears it away.
type fixture[T any] func(size int, use func(T))

// calls makes a row for each call, at the first size and beside any others.
func calls[T any](with fixture[T], unit string, sizes []int, named map[string]func(T)) (rows []row) {
	for name, call := range named {
		at := func(size int) trial {
			return func() (samples []float64) {
				with(size, func(subject T) { samples = each(func() { call(subject) }) })
				return samples
			}
		}
		r := row{name: "Call: " + name, unit: "ns", tails: true, ours: at(sizes[0])}
		for _, size := range sizes[1:] {
			r.name += fmt.Sprintf(", with %d %s", sizes[0], unit)
			r.others = append(r.others, peer(fmt.Sprint("with ", size), 0, at(size)))
		}
		rows = append(rows, r)
	}
	slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.name, b.name) })
	return rows
}

var single = []int{1}

func withNothing(_ int, use func(struct{})) { use(struct{}{}) }

// withWorkers has so many inside, in Blocking.
func withWorkers(n int, use func(*safepoint.Synchronizer)) {
	s, over := safepoint.New(), make(chan struct{})
	var inside sync.WaitGroup
	inside.Add(n)
	defer new(load).goroutines(n, func() {
		check(s.Run(bg, "waits", func(w *worker) error { w.Blocking("end", func() { inside.Done(); <-over }); return nil }))
	}).stop()
	defer close(over)
	inside.Wait()
	use(s)
}

func withWorker(_ int, use func(*worker)) {
	check(safepoint.New().Run(bg, "worker", func(w *worker) error { use(w); return nil }))
}

type queue struct {
	*fermata.Runtime
	group *fermata.Group
	task  *fermata.Task
}

// withQueue has so many tasks in a suspended group.
func withQueue(n int, use func(queue)) {
	q := queue{Runtime: fermata.New()}
	q.group = q.NewGroup("queued")
	q.group.Suspend()
	for range n {
		q.task = must(q.group.Go(bg, "queued", empty))
	}
	use(q)
	check(q.Close(bg))
}

func withRecorder(n int, use func(*recording.Recorder)) {
	rec := must(recording.Start())
	threeEvents(n)
	use(rec)
	check(rec.Close(bg))
}

func withDump(n int, use func([]byte)) {
	var file bytes.Buffer
	withRecorder(n, func(rec *recording.Recorder) { must(rec.WriteTo(&file)) })
	use(file.Bytes())
}

func withEvent(_ int, use func(events.Event)) {
	var e events.Event
	sub := events.Subscribe(settings("variety.twenty:stack"), func(got events.Event) { e = got })
	twentyFields.Emit(bg, twenty{S: table, T: statement})
	check(sub.Close(bg))
	use(e)
}

func withSubscription(_ int, use func(*events.Subscription)) {
	sub := events.Subscribe(settings("bench.*"), func(events.Event) {})
	use(sub)
	check(sub.Close(bg))
}

func withRules(n int, use func(string)) { use(strings.Repeat("bench.three:threshold=1ms:stack, ", n)) }

func withProvider(_ int, use func(trace.TracerProvider)) {
	withSDK(func(p trace.TracerProvider) trial { use(p); return limit(0) })()
}

func withBridge(_ int, use func(*tracing.Bridge)) {
	withProvider(1, func(p trace.TracerProvider) {
		bridge := startBridge(p)
		use(bridge)
		check(bridge.Close(bg))
	})
}

func get(name string) func(*recording.Recorder) {
	return func(rec *recording.Recorder) {
		request, answer := httptest.NewRequestWithContext(bg, http.MethodGet, "http://localhost/"+name, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+pageToken)
		inspect.Handler(rec).ServeHTTP(answer, request)
		if answer.Code != http.StatusOK {
			panic(answer.Body.String())
		}
	}
}

func workerCalls() []row {
	type synchronizer = *safepoint.Synchronizer
	return slices.Concat(
		calls(withWorker, "", single, map[string]func(*worker){
			"Critical":     func(w *worker) { w.Critical(func() {}) },
			"Quiescent":    (*worker).Quiescent,
			"Worker.Name":  func(w *worker) { w.Name() },
			"Sleep for 0s": func(w *worker) { check(w.Sleep(bg, 0)) },
		}),
		calls(withWorkers, "", []int{0}, map[string]func(synchronizer){
			"safepoint.New":        func(synchronizer) { safepoint.New() },
			"Run":                  func(s synchronizer) { check(s.Run(bg, "run", empty)) },
			"Run with its Context": func(s synchronizer) { check(s.Run(bg, "run", func(w *worker) error { return w.Context().Err() })) },
			"Register+Enter+Close": func(s synchronizer) { w := s.Register("w"); check(w.Enter(bg)); w.Close() },
			"Quiesce":              func(s synchronizer) { check(s.Quiesce(bg, "free")) },
			"AfterQuiesce":         func(s synchronizer) { s.AfterQuiesce("free", func() {}) },
			"PendingQuiesce":       func(s synchronizer) { s.PendingQuiesce() },
		}),
		calls(withWorkers, "waiting workers", []int{10_000, 10}, map[string]func(synchronizer){
			"StopTheWorld": func(s synchronizer) { timeToStop(s) },
			"HandshakeAll": func(s synchronizer) { check(s.HandshakeAll(bg, "visit", func(*worker) {})) },
			"Workers":      func(s synchronizer) { s.Workers() },
			"Dump":         func(s synchronizer) { _ = s.Dump().String() },
		}))
}

func taskCalls() []row {
	return slices.Concat(
		calls(withQueue, "", single, map[string]func(queue){
			"runtime.New+Close":            func(queue) { check(fermata.New().Close(bg)) },
			"NewGroup":                     func(q queue) { q.NewGroup("tenant") },
			"Go+Wait":                      func(q queue) { check(must(q.Go(bg, "task", empty)).Wait(bg)) },
			"Runtime.Run with its Context": func(q queue) { check(q.Run(bg, "run", func(w *worker) error { return w.Context().Err() })) },
			"Task.State+Times+Labels":      func(q queue) { q.task.State(); q.task.Times(); q.task.Labels() },
		}),
		calls(withQueue, "queued tasks", []int{100_000, 10}, map[string]func(queue){
			"Go+Cancel":           func(q queue) { must(q.group.Go(bg, "task", empty)).Cancel(nil) },
			"Task.Suspend+Resume": func(q queue) { q.task.Suspend(); q.task.Resume() },
			"Another group's Suspend+Resume+Cancel": func(q queue) {
				g := q.NewGroup("tenant")
				g.Suspend()
				g.Resume()
				g.Cancel(nil)
			},
			"Runtime.Stats": func(q queue) { q.Stats() },
			"Tasks":         func(q queue) { q.Tasks() },
		}))
}

func eventCalls() []row {
	type recorder = *recording.Recorder
	all, sampler := settings("*"), tracing.Sampler(sdktrace.ParentBased(sdktrace.AlwaysSample()))
	return slices.Concat(
		calls(withNothing, "", single, map[string]func(struct{}){
			"Define, of a type that is known": func(struct{}) { events.Define[twenty]("variety.twenty") },
			"Subscribe+Close":                 func(struct{}) { check(events.Subscribe(all, func(events.Event) {}).Close(bg)) },
			"recording.Start+Close":           func(struct{}) { check(must(recording.Start()).Close(bg)) },
			"Sampler's ShouldSample":          func(struct{}) { sampler.ShouldSample(sdktrace.SamplingParameters{ParentContext: bg}) },
		}),
		calls(withRules, "rules", []int{1000, 1}, map[string]func(string){
			"ParseSettings+Check+String": func(text string) { s := settings(text); check(s.Check()); _ = s.String() },
		}),
		calls(withEvent, "", single, map[string]func(events.Event){
			"Event.Field, the last of 20": func(e events.Event) { e.Field("t") },
			"Event.Fields, all 20": func(e events.Event) {
				for range e.Fields() {
					continue
				}
			},
			"Event's six other methods": func(e events.Event) {
				_, _, _, _, _, _ = e.Name(), e.Start(), e.Duration(), e.SpanContext(), e.Stack(), e.Worker()
			},
		}),
		calls(withSubscription, "", single, map[string]func(*events.Subscription){
			"Emit+Flush":               func(sub *events.Subscription) { threeInts.Emit(bg, three{}); check(sub.Flush(bg)) },
			"Subscription.SetSettings": func(sub *events.Subscription) { sub.SetSettings(all) },
			"Subscription.Stats":       func(sub *events.Subscription) { sub.Stats() },
		}),
		calls(withRecorder, "", single, map[string]func(recorder){
			"Begin+End, into the recorder":  func(recorder) { threeEvents(1) },
			"Recorder.SetSettings+Settings": func(rec recorder) { check(rec.SetSettings(rec.Settings())) },
			"Recorder.Stats":                func(rec recorder) { rec.Stats() },
			"The live page":                 get(""),
			"The live page's status":        get("status"),
		}),
		calls(withRecorder, "events", []int{300_000, 10}, map[string]func(recorder){
			"WriteTo":                func(rec recorder) { must(rec.WriteTo(io.Discard)) },
			"The live page's report": get("report"),
		}),
		calls(withDump, "events", []int{300_000, 10}, map[string]func([]byte){
			"ReadInfo": func(file []byte) { must(recording.ReadInfo(bytes.NewReader(file))) },
		}),
		calls(withProvider, "", single, map[string]func(trace.TracerProvider){
			"tracing.Start+Close": func(p trace.TracerProvider) { check(startBridge(p).Close(bg)) },
		}),
		calls(withBridge, "", single, map[string]func(*tracing.Bridge){
			"Bridge.Flush+Stats": func(b *tracing.Bridge) { check(b.Flush(bg)); b.Stats() },
		}))
}

func callRows() []row { return slices.Concat(workerCalls(), taskCalls(), eventCalls()) }
