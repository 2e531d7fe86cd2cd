// Package spans turns events into OpenTelemetry spans, with their recorded times.
// It serves the live bridge and the replay of a recording alike.
package spans

import (
	"context"
	"math"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// Scope is the instrumentation scope of the spans and metrics.
const Scope = "github.com/fermata-go/fermata"

// Version returns the version of the scope: that of this module in the running program.
var Version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == Scope && module.Version != "" {
				return module.Version
			}
		}
	}
	return "(devel)"
})

// Config says which spans to make.
type Config struct {
	Trees     bool          // a stop becomes a tree, and not only its vm.operation
	Threshold time.Duration // for a whole tree

	Operations         bool // those that are in no tree become spans
	OperationThreshold time.Duration

	Slow      time.Duration
	PerSecond int // 0 is no limit, on their number or their size

	// Before, if not nil, is told which event the next span is made from. For a stop's tree it is
	// called once, with the vm.operation.
	Before func(event.Record)
}

// A Builder makes spans from the events that it is given in order. One goroutine
// uses it, but any may read its counts.
type Builder struct {
	Config
	tracer  trace.Tracer
	budget  Budget
	bytes   byteBudget
	layouts map[int]*layout // by the schema's index
	stops   catalog.Assembler
	late    lateSpans
	stopWaits

	// Reused for each span: a tracer copies what its options hold.
	attributes []attribute.KeyValue
	starting   []trace.SpanStartOption
	ending     [1]trace.SpanEndOption

	// Made counts the spans given to the provider, and LeftOut those that were over
	// the budget or part of a stop whose events were not all there. Shortened counts those that
	// were made with their texts cut.
	Made, LeftOut, Shortened atomic.Uint64
}

// NewBuilder returns a builder whose budget is full.
func NewBuilder(provider trace.TracerProvider, c Config) *Builder {
	b := &Builder{
		Config: c, tracer: provider.Tracer(Scope, trace.WithInstrumentationVersion(Version())), layouts: map[int]*layout{},
		budget:    NewBudget(c.PerSecond),
		stopWaits: stopWaits{kept: map[uint64][]wait{}, finished: map[uint64]finishedStop{}},
	}
	b.stops.Found = b.finishStop
	if late, ok := provider.(LateProvider); ok && late.ExportsLate() {
		b.late.provider = late
	}
	return b
}

// Add makes the span for one event, or keeps the event until its stop is whole.
func (b *Builder) Add(r event.Record) {
	switch {
	case !catalog.Is(r.Schema().Name), catalog.TaskRun.Is(r):
		unsampled := b.makeAlone(r, b.contentOf(r), other)
		if unsampled {
			b.late.remember(&b.late.others, dropped{wait: wait{Record: r}})
		}
	case b.Trees && b.stops.Add(r):
	case catalog.Operation.Is(r):
		b.makeOperation(r)
	case catalog.Pause.Is(r):
		f := catalog.Pause.Decode(r)
		b.addStopWait(f.SafepointID, wait{r, f.Straggler})
	case catalog.TaskQueue.Is(r):
		f := catalog.TaskQueue.Decode(r)
		b.addStopWait(f.SafepointID, wait{r, f.Straggler})
	case catalog.Block.Is(r):
		b.makeWait(wait{Record: r}, finishedStop{})
	}
}

func (b *Builder) operationContent(r event.Record, name string) content {
	c := b.contentOf(r)
	c.name += " " + Text(name)
	return c
}

// makeOperation makes the span of an operation that is in no stop's tree.
func (b *Builder) makeOperation(r event.Record) {
	f := catalog.Operation.Decode(r)
	if !b.Operations || r.Duration() < b.OperationThreshold && f.Error == "" {
		return
	}
	rank := plainStop
	if catalog.IsSlow(r.Duration(), b.Slow, f.Error, "") {
		rank = slowStop
	}
	unsampled := b.makeAlone(r, b.operationContent(r, f.Operation), rank)
	if unsampled {
		b.late.remember(&b.late.others, dropped{wait: wait{Record: r}})
	}
}

// A wait is a pause, a wait for a run slot or a declared wait.
type wait struct {
	event.Record
	straggler string // as far as was known when it ended
}

// makeWait makes the span of a request's wait. One that delayed no request has no place. stop is
// the one that caused it, or zero if there is none or it is not yet known.
func (b *Builder) makeWait(w wait, stop finishedStop) {
	if !w.HasSpan() {
		return
	}
	c := b.contentOf(w.Record)
	c.link = stop.root
	if stop.culprit != "" {
		w.straggler = stop.culprit
		c.set(stragglerKey.String(Text(stop.culprit)))
	}
	rank := other
	if catalog.IsSlow(w.Duration(), b.Slow, "", w.straggler) {
		rank = slowWait
	}
	unsampled := b.makeAlone(w.Record, c, rank)
	if unsampled {
		b.late.remember(&b.late.waits, dropped{w, stop})
	}
}

// makeAlone makes a span that is in no stop's tree, if the budget allows. It reports whether the sampler dropped it.
func (b *Builder) makeAlone(r event.Record, c content, rank Rank) (unsampled bool) {
	if b.Before != nil {
		b.Before(r)
	}
	if !b.budget.Take(1, rank) {
		b.LeftOut.Add(1)
		return false
	}
	ctx := context.Background()
	switch reason := b.late.reason(r); {
	case reason != "":
		parent := r.SpanContext()
		ctx = keep(trace.ContextWithSpanContext(ctx, parent.WithTraceFlags(parent.TraceFlags().WithSampled(true))))
		c.set(catalog.RetainedKey.String(reason))
	case r.HasSpan():
		ctx = trace.ContextWithSpanContext(ctx, r.SpanContext())
	case rank == slowStop:
		ctx = keep(ctx)
	}
	if rank == slowStop || rank == slowWait {
		c.set(SlowKey.Bool(true))
	}
	_, span := b.start(ctx, c, r.Start())
	b.end(span, r.End())
	return !span.SpanContext().IsSampled()
}

// contentOf returns a record's name, attributes and status, which are valid until the next call.
func (b *Builder) contentOf(r event.Record) content {
	l := b.layouts[r.Schema().Index]
	if l == nil {
		l = newLayout(r)
		b.layouts[r.Schema().Index] = l
	}
	b.attributes = l.appendAttributes(b.attributes[:0], r)
	return content{name: r.Schema().Name, status: Text(r.Text(l.errField)), attributes: b.attributes}
}

func (b *Builder) makeSpan(ctx context.Context, c content, start, end time.Time) {
	_, span := b.start(ctx, c, start)
	b.end(span, end)
}

// start begins a span, which it shortens if that is too large for the budget.
func (b *Builder) start(ctx context.Context, c content, at time.Time) (context.Context, trace.Span) {
	c.stateBytes = len(trace.SpanContextFromContext(ctx).TraceState().String()) + len(c.link.TraceState().String())
	allowed := b.bytes.allowance(time.Now())
	tooLarge := b.PerSecond != 0 && c.size(math.MaxInt) > allowed
	if tooLarge {
		c.shorten(allowed)
	}
	b.starting = append(b.starting[:0], trace.WithTimestamp(at), trace.WithAttributes(c.attributes...))
	if c.link.IsValid() {
		b.starting = append(b.starting, trace.WithLinks(trace.Link{SpanContext: c.link}))
	}
	ctx, span := b.tracer.Start(ctx, c.name, b.starting...)
	if c.status != "" {
		span.SetStatus(codes.Error, c.status)
	}
	if span.IsRecording() && b.PerSecond != 0 {
		b.bytes.spend(c.size(math.MaxInt))
		if tooLarge {
			b.Shortened.Add(1)
		}
	}
	return ctx, span
}

func (b *Builder) end(span trace.Span, at time.Time) {
	if !span.IsRecording() {
		b.budget.refund(1)
	}
	b.ending[0] = trace.WithTimestamp(at)
	span.End(b.ending[:]...)
	b.Made.Add(1)
}

type keepKey struct{}

func keep(ctx context.Context) context.Context { return context.WithValue(ctx, keepKey{}, true) }

// Keep reports whether a span started with ctx is part of a slow or failed operation, or of a
// request that is exported after all.
func Keep(ctx context.Context) bool { return ctx.Value(keepKey{}) != nil }
