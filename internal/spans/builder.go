// Package spans turns events into OpenTelemetry spans, with their recorded times.
// It serves the live bridge and the replay of a recording alike.
package spans

import (
	"context"
	"math"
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

// Slow is the default length from which a stop or a wait counts as slow.
const Slow = 10 * time.Millisecond

// Config says which spans to make.
type Config struct {
	Trees     bool          // a stop becomes a tree, and not only its vm.operation
	Threshold time.Duration // for a whole tree

	Operations         bool // those that are in no tree become spans
	OperationThreshold time.Duration

	Slow      time.Duration
	PerSecond int // 0 is no limit, on their number or their size
}

// A Builder makes spans from the events that it is given in order. One goroutine
// uses it, but any may read its counts.
type Builder struct {
	Config
	tracer  trace.Tracer
	budget  budget
	bytes   byteBudget
	layouts map[int]*layout // by the schema's index
	forest

	// Reused for each span: a tracer copies what its options hold.
	attrs    []attribute.KeyValue
	starting []trace.SpanStartOption
	ending   [1]trace.SpanEndOption

	// Made counts the spans given to the provider, and LeftOut those that were over
	// the budget or part of a stop whose events were not all there. Shortened counts those that
	// were made with their texts cut.
	Made, LeftOut, Shortened atomic.Uint64
}

// NewBuilder returns a builder whose budget is full.
func NewBuilder(provider trace.TracerProvider, c Config) *Builder {
	return &Builder{
		Config: c, tracer: provider.Tracer(Scope), layouts: map[int]*layout{},
		budget: budget{float64(c.PerSecond), float64(c.PerSecond), time.Now()},
		forest: forest{open: map[int64]*tree{}, roots: map[int64]trace.SpanContext{}},
	}
}

// Add makes the span for one event, or keeps the event until its stop is whole.
func (b *Builder) Add(r event.Record) {
	name := r.Schema().Name
	if !catalog.Is(name) {
		b.single(r, name, other)
		return
	}
	switch id := r.Num("safepoint_id"); {
	case name == catalog.Pause.Name:
		b.addPause(id, r)
	case id != 0 && b.Trees && catalog.IsPart(name):
		b.addPart(id, r)
	case name == catalog.Operation.Name:
		if b.Operations && (r.Duration() >= b.OperationThreshold || r.Str("error") != "") {
			b.single(r, operationName(r), b.rank(r, plainStop, slowStop))
		}
	case name == catalog.TaskRun.Name:
		b.single(r, name, other)
	case name == catalog.Block.Name, name == catalog.TaskQueue.Name:
		b.wait(r)
	}
}

func operationName(r event.Record) string {
	return catalog.Operation.Name + " " + Text(r.Str("operation"))
}

func (b *Builder) rank(r event.Record, plain, slow rank) rank {
	if r.Duration() >= b.Slow || r.Str("error") != "" || r.Str("straggler") != "" {
		return slow
	}
	return plain
}

// wait makes the span of a request's wait. One that delayed no request has no place.
func (b *Builder) wait(r event.Record, options ...trace.SpanStartOption) {
	if r.SpanContext().IsValid() {
		b.single(r, r.Schema().Name, b.rank(r, other, slowWait), options...)
	}
}

func (b *Builder) single(r event.Record, name string, rank rank, options ...trace.SpanStartOption) {
	if !b.budget.take(1, rank) {
		b.LeftOut.Add(1)
		return
	}
	ctx := context.Background()
	if parent := r.SpanContext(); parent.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, parent)
	} else if rank == slowStop {
		ctx = keep(ctx)
	}
	if rank == slowStop || rank == slowWait {
		options = append(options, trace.WithAttributes(SlowKey.Bool(true)))
	}
	_, span := b.start(ctx, r, name, r.Start(), options...)
	b.end(span, r.End())
}

// start begins the span of r, with its attributes and status.
func (b *Builder) start(ctx context.Context, r event.Record, name string, at time.Time, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	l := b.layouts[r.Schema().Index]
	if l == nil {
		l = newLayout(r)
		b.layouts[r.Schema().Index] = l
	}
	b.attrs = l.appendAttributes(b.attrs[:0], r)
	return b.startWith(ctx, content{name: name, status: Text(r.Text(l.errField)), attributes: b.attrs}, at, options...)
}

// startWith begins a span, which it shortens if that is too large for the budget.
func (b *Builder) startWith(ctx context.Context, c content, at time.Time, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	c.stateBytes += len(trace.SpanContextFromContext(ctx).TraceState().String())
	allowed := b.bytes.allowance(time.Now())
	tooLarge := b.PerSecond != 0 && c.size(math.MaxInt) > allowed
	if tooLarge {
		c.shorten(allowed)
	}
	b.starting = append(append(b.starting[:0], options...), trace.WithTimestamp(at), trace.WithAttributes(c.attributes...))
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

// Keep reports whether a span started with ctx is part of a slow or failed operation.
func Keep(ctx context.Context) bool { return ctx.Value(keepKey{}) != nil }
