package spans

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

const (
	// A pause waits for its stop's root, to link to it, but not so long that a tail
	// sampler has decided on its request, nor past a bound on memory.
	maxPauseWait = time.Second
	maxPauses    = 4096

	// MaxEndWait is how long a stop counts as ending. Only in a very crowded process do
	// released workers take so long to run again; or the event may have been lost.
	MaxEndWait = time.Second
)

// A forest is the stops whose events are still coming.
type forest struct {
	open   map[int64]*tree
	roots  map[int64]trace.SpanContext // of recent stops; invalid if not sampled
	order  []int64                     // of roots, oldest first
	pauses int                         // in all open trees

	// Ending counts the stops whose function is over, and whose last held worker has
	// yet to run again.
	Ending atomic.Int64
}

type tree struct {
	catalog.Stop
	pauses   []event.Record
	hasParts bool // and not only pauses
	overdue  bool // its end has been waited for long enough
	stale    bool // it had its end at the last Settle
}

func (t *tree) ending() bool { return t.Operation != nil && t.End == nil && !t.overdue }

func (t *tree) size() int { return 4 + len(t.Syncs) + len(t.Stragglers) }

func (b *Builder) treeFor(id int64) *tree {
	if b.open[id] == nil {
		if len(b.open) >= catalog.MaxOpen {
			b.close(slices.Min(slices.Collect(maps.Keys(b.open))))
		}
		b.open[id] = new(tree)
	}
	return b.open[id]
}

func (b *Builder) addPart(id int64, r event.Record) {
	t := b.treeFor(id)
	wasEnding := t.ending()
	t.Add(r)
	t.hasParts = true
	if t.ending() && !wasEnding {
		b.Ending.Add(1)
	} else if wasEnding && !t.ending() {
		b.Ending.Add(-1)
	}
	if t.Whole() {
		b.close(id)
	}
}

func (b *Builder) addPause(id int64, r event.Record) {
	if !r.SpanContext().IsValid() {
		return
	}
	if root, closed := b.roots[id]; closed || !b.Trees || b.pauses >= maxPauses {
		b.pause(r, root)
		return
	}
	t := b.treeFor(id)
	t.pauses = append(t.pauses, r)
	b.pauses++
}

func (b *Builder) pause(r event.Record, root trace.SpanContext) {
	if root.IsValid() {
		b.wait(r, trace.WithLinks(trace.Link{SpanContext: root}))
	} else {
		b.wait(r)
	}
}

func (b *Builder) releasePauses(t *tree, root trace.SpanContext) {
	pauses := t.pauses
	t.pauses = nil
	b.pauses -= len(pauses)
	for _, r := range pauses {
		b.pause(r, root)
	}
}

// Settle gives up on what should have come by now: the parts of a stop that has
// ended, and the root for a pause that ended a second before now.
func (b *Builder) Settle(now time.Time) {
	for id, t := range b.open {
		if t.ending() && now.Sub(t.Operation.End()).Abs() >= MaxEndWait {
			t.overdue = true
			b.Ending.Add(-1)
		}
		if t.stale {
			b.close(id)
		} else if t.stale = t.End != nil; len(t.pauses) > 0 && now.Sub(t.pauses[0].End()).Abs() >= maxPauseWait {
			b.releasePauses(t, trace.SpanContext{})
		}
	}
}

// ReleasePauses makes the spans of the pauses that wait for a root, without it.
func (b *Builder) ReleasePauses() {
	for _, t := range b.open {
		b.releasePauses(t, trace.SpanContext{})
	}
}

// Finish gives up on every stop that is not whole.
func (b *Builder) Finish() {
	for id := range b.open {
		b.close(id)
	}
	clear(b.roots) // another process may follow, with ids of its own
	b.order = nil
}

func (b *Builder) close(id int64) {
	t := b.open[id]
	delete(b.open, id)
	if t.ending() {
		b.Ending.Add(-1)
	}
	var root trace.SpanContext
	if t.Whole() {
		root = b.grow(t)
	} else if t.hasParts {
		b.LeftOut.Add(uint64(t.size()))
	}
	if len(b.order) >= catalog.MaxOpen {
		delete(b.roots, b.order[0])
		b.order = b.order[1:]
	}
	b.roots[id], b.order = root, append(b.order, id)
	b.releasePauses(t, root)
}

// grow makes a whole tree's spans, and returns the root if it was sampled.
func (b *Builder) grow(t *tree) trace.SpanContext {
	op := *t.Operation
	armed, waited, ran, woke := t.Phases()
	stopped, released, resumed := armed.Add(waited), armed.Add(waited+ran), armed.Add(waited+ran+woke)
	failure := op.Str("error")
	if resumed.Sub(armed) < b.Threshold && failure == "" {
		return trace.SpanContext{}
	}

	name := Text(op.Str("operation"))
	attrs := []attribute.KeyValue{
		attribute.Int64(prefix+"safepoint_id", op.Num("safepoint_id")),
		attribute.String(prefix+"operation", name),
	}
	if len(t.Stragglers) > 0 {
		worst := t.Stragglers[0]
		attrs = append(attrs, attribute.String(prefix+"straggler", Text(worst.Str("worker"))))
	}
	if failure != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(Text(op.Str("error_type"))))
	}
	ctx, rank := context.Background(), plainStop
	if resumed.Sub(armed) >= b.Slow || failure != "" || len(t.Stragglers) > 0 {
		ctx, rank, attrs = keep(ctx), slowStop, append(attrs, SlowKey.Bool(true))
	}
	if !b.budget.take(t.size(), rank) {
		b.LeftOut.Add(uint64(t.size()))
		return trace.SpanContext{}
	}
	c := content{name: "safepoint " + name, status: Text(failure), attributes: attrs}
	var options []trace.SpanStartOption
	if requester := op.SpanContext(); requester.IsValid() {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: requester}))
		c.stateBytes = len(requester.TraceState().String())
	}
	ctx, root := b.startWith(ctx, c, armed, options...)

	inBegin, begin := b.start(ctx, *t.Begin, catalog.Begin.Name, armed)
	for _, r := range slices.Concat(t.Syncs, t.Stragglers) {
		length := min(r.Duration(), waited)
		from := armed.Add(min(max(r.Start().Sub(armed), 0), waited-length))
		_, span := b.start(inBegin, r, r.Schema().Name, from)
		b.end(span, from.Add(length))
	}
	b.end(begin, stopped)
	_, span := b.start(ctx, op, operationName(op), stopped)
	b.end(span, released)
	_, span = b.start(ctx, *t.End, catalog.End.Name, released)
	b.end(span, resumed)
	b.end(root, resumed)
	if !root.SpanContext().IsSampled() {
		return trace.SpanContext{}
	}
	return root.SpanContext()
}
