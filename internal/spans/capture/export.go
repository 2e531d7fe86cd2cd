package capture

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

const (
	// omittedKey is on the root of a request that had more spans than it could keep. Its value is how many more.
	omittedKey = attribute.Key("fermata.spans_left_out")
	// shortenedKey is on a span that there was no room for the bytes of.
	shortenedKey = attribute.Key("fermata.shortened")
)

// An exporter tells the SDK of notable requests, on a goroutine of its own, so that no request waits
// for the host's processors.
type exporter struct {
	provider *Provider
	limit    int // of spans in the queue: two seconds of the budget, in case a processor hangs

	exported, leftOut, spansLeftOut, shortened atomic.Uint64

	mu      sync.Mutex
	queue   []batch
	spans   int // in the queue, or that room has been made for
	closed  bool
	flushes []chan struct{}
	latest  map[trace.SpanID]string // the spans that were exported since the bridge last asked, and why

	due    chan struct{}
	done   chan struct{}
	logged sync.Once
}

// A batch is spans of one request that have ended, in the order that they started.
type batch struct {
	spans    []*span
	baggage  []baggage.Baggage // of each one's context, which a framework may reuse once the request is over
	reason   string
	omitted  int
	reserved int
	late     bool // they ended after their request
}

func (e *exporter) start(p *Provider) {
	e.provider, e.limit = p, 2*max(p.judge.exports.PerSecond(), maxSpans)
	e.due, e.done = make(chan struct{}, 1), make(chan struct{})
	go e.run()
}

func (e *exporter) reserve(spans int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	fits := !e.closed && e.spans+spans <= e.limit
	if fits {
		e.spans += spans
	}
	return fits
}

// add queues a request that has just ended, if the budget and the queue have room for it.
func (e *exporter) add(r *request, k kind) bool {
	size := r.size()
	if !e.provider.judge.admitToExport(k, size) || !e.reserve(size) {
		e.count(&e.leftOut, k.Reason, "left_out")
		return false
	}
	spans, omitted := r.settle(exported, k.Reason)
	e.spansLeftOut.Add(uint64(omitted))
	e.enqueue(batch{spans: slices.DeleteFunc(spans, func(s *span) bool { return !s.claim() }), reason: k.Reason, omitted: omitted, reserved: size})
	return true
}

// addLate queues a span that has ended after its request was queued, unless that took it along.
func (e *exporter) addLate(s *span) {
	if !s.claim() {
		return
	}
	if !e.provider.judge.admitLate() || !e.reserve(1) {
		e.spansLeftOut.Add(1)
		return
	}
	e.enqueue(batch{spans: []*span{s}, reason: s.request.reason, reserved: 1, late: true})
}

// claim reports whether the span has ended and the caller is the first to ask since: see invariant 2.
func (s *span) claim() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.ended && !s.queued
	s.queued = s.queued || first
	return first
}

func (e *exporter) count(counter *atomic.Uint64, reason, outcome string) {
	counter.Add(1)
	stats.Retained.Observe(stats.Key{Reason: reason, Outcome: outcome}, 0)
}

func (e *exporter) enqueue(b batch) {
	for _, s := range b.spans {
		b.baggage = append(b.baggage, baggage.FromContext(s.context))
	}
	e.mu.Lock()
	e.queue = append(e.queue, b)
	e.mu.Unlock()
	wake.Signal(e.due)
}

func (e *exporter) run() {
	defer close(e.done)
	for range e.due {
		e.mu.Lock()
		queue, flushes := e.queue, e.flushes
		e.queue, e.flushes = nil, nil
		e.mu.Unlock()
		for i, b := range queue {
			queue[i] = batch{} // so that a processor that hangs pins only what has yet to be sent
			e.send(b)
		}
		for _, flushed := range flushes {
			close(flushed)
		}
		e.mu.Lock()
		finished := e.closed && e.spans == 0
		e.mu.Unlock()
		if finished {
			return
		}
	}
}

// send replays a batch. A processor that panics would have done so in the request, had that been
// sampled, where the host may recover; here it must not end the process.
func (e *exporter) send(b batch) {
	defer func() {
		e.mu.Lock()
		e.spans -= b.reserved
		e.mu.Unlock()
		b.spans[0].request.giveRoomBack()
		switch cause := recover(); {
		case cause != nil && b.late:
			e.spansLeftOut.Add(1)
		case cause != nil:
			e.logged.Do(func() { slog.Error("fermata: a span processor panicked, so a notable request is lost", "panic", cause) })
			e.count(&e.leftOut, b.reason, "left_out")
		case !b.late:
			e.count(&e.exported, b.reason, "exported")
		}
	}()
	scale, started := clock.Sync(), map[trace.SpanID]trace.Span{}
	for i, s := range b.spans {
		marks := []attribute.KeyValue{catalog.RetainedKey.String(b.reason)}
		if i == 0 && b.omitted > 0 {
			marks = append(marks, omittedKey.Int(b.omitted))
		}
		if s.details != nil && s.details.shortened {
			marks = append(marks, shortenedKey.Bool(true))
			e.shortened.Add(1)
		}
		started[s.sc.SpanID()] = s.replayStart(b.baggage[i], started[s.parentID], marks, scale)
	}
	for _, s := range slices.Backward(b.spans) {
		s.replayRest(started[s.sc.SpanID()], scale)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.latest == nil || len(e.latest) > e.limit { // the bridge hangs
		e.latest = map[trace.SpanID]string{}
	}
	for id := range started {
		e.latest[id] = b.reason
	}
}

func (e *exporter) takeLatest() map[trace.SpanID]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	latest := e.latest
	e.latest = nil
	return latest
}

// replayStart starts the SDK's span. parent is the SDK's span for its parent, if that is in the same batch.
func (s *span) replayStart(bag baggage.Baggage, parent trace.Span, marks []attribute.KeyValue, scale *clock.Scale) trace.Span {
	ctx := baggage.ContextWithBaggage(context.WithoutCancel(s.context), bag)
	switch {
	case parent != nil:
	case s.parent == nil:
		ctx = trace.ContextWithSpanContext(ctx, s.request.parent)
	default:
		ctx = trace.ContextWithSpanContext(ctx, s.parent.sc.WithSpanID(s.parentID).WithTraceFlags(s.parent.sc.TraceFlags().WithSampled(true)))
	}
	h := &handoff{Context: ctx, parent: parent, decided: true, ids: s.sc, result: sdktrace.SamplingResult{
		Decision: sdktrace.RecordAndSample, Tracestate: s.sc.TraceState(), Attributes: marks,
	}}
	start := time.Unix(0, scale.UnixNano(s.began))
	if s.details != nil && !s.details.start.IsZero() {
		start = s.details.start
	}
	_, replayed := h.start(s.tracer.replayingTracer(), s.name, []trace.SpanStartOption{
		trace.WithTimestamp(start), trace.WithSpanKind(trace.SpanKind(s.kind)), trace.WithAttributes(s.attributes[:s.startAttributes]...),
	})
	return replayed
}

// maxDropped bounds the stand-ins that are given to the SDK, so that it counts what the span has already dropped.
const maxDropped = 10_000

// replayRest tells the SDK's span all that came after the start, and ends it.
func (s *span) replayRest(replayed trace.Span, scale *clock.Scale) {
	d := s.details
	if d == nil {
		d = new(details)
	}
	replayed.SetAttributes(s.attributes[s.startAttributes:]...)
	for range min(d.droppedAttributes, maxDropped) {
		replayed.SetAttributes(attribute.KeyValue{})
	}
	for range min(d.droppedEvents, maxDropped) {
		replayed.AddEvent("")
	}
	for _, e := range d.events {
		replayed.AddEvent(e.name, trace.WithTimestamp(e.time), trace.WithAttributes(e.attributes...))
	}
	for range min(d.droppedLinks, maxDropped) {
		replayed.AddLink(trace.Link{SpanContext: s.sc})
	}
	for _, link := range d.links {
		replayed.AddLink(link)
	}
	replayed.SetStatus(s.status, d.description)
	end := d.end
	if end.IsZero() {
		end = time.Unix(0, scale.UnixNano(s.endedAt))
	}
	replayed.End(trace.WithTimestamp(end))
}

func (e *exporter) flush(ctx context.Context) error {
	flushed := make(chan struct{})
	e.mu.Lock()
	e.flushes = append(e.flushes, flushed)
	e.mu.Unlock()
	wake.Signal(e.due)
	select {
	case <-flushed:
	case <-e.done:
	case <-ctx.Done():
		return fmt.Errorf("exporting notable requests: %w", ctx.Err())
	}
	return nil
}

func (e *exporter) close(ctx context.Context) error {
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	wake.Signal(e.due)
	if err := wake.Await(ctx, e.done); err != nil {
		e.mu.Lock()
		defer e.mu.Unlock()
		return fmt.Errorf("%d spans of notable requests were not exported: %w", e.spans, err)
	}
	return nil
}
