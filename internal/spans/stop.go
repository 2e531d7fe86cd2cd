package spans

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

const (
	// A wait is kept back for its stop's root, to link to it, but not so long that a tail
	// sampler has decided on its request, nor past a bound on memory.
	maxKeptTime  = time.Second
	maxKeptWaits = 4096

	// MaxEndWait is how long a stop counts as ending. Only in a very crowded process do
	// released workers take so long to run again; or the event may have been lost.
	MaxEndWait = time.Second
)

// A finishedStop is what the waits that a stop caused need of it.
type finishedStop struct {
	root    trace.SpanContext // invalid if it was not made, or not sampled
	culprit string
}

// stopWaits is the waits that are kept back for their stops, and the stops that have finished lately.
type stopWaits struct {
	kept      map[uint64][]wait // by the stop's id
	keptCount int
	finished  map[uint64]finishedStop
	order     []uint64 // of finished, oldest first
}

// addStopWait makes the span of a wait that a stop caused, once that stop's own spans are made.
func (b *Builder) addStopWait(id uint64, w wait) {
	stop, finished := b.finished[id]
	if finished || id == 0 || !b.Trees || b.keptCount >= maxKeptWaits || !w.HasSpan() {
		b.makeWait(w, stop)
		return
	}
	b.kept[id] = append(b.kept[id], w)
	b.keptCount++
}

func (b *Builder) releaseWaits(id uint64) {
	waits := b.kept[id]
	delete(b.kept, id)
	b.keptCount -= len(waits)
	for _, w := range waits {
		b.makeWait(w, b.finished[id])
	}
}

// Settle gives up on what should have come by now: the parts of a stop that has ended, and the
// stop of a wait that ended a second before now.
func (b *Builder) Settle(now time.Time) {
	b.followParents()
	b.stops.Settle()
	for id, waits := range b.kept {
		if now.Sub(waits[0].End()).Abs() >= maxKeptTime {
			b.releaseWaits(id)
		}
	}
}

// Ending reports whether a stop's function is over, and its last held worker has yet to run again.
func (b *Builder) Ending(now time.Time) bool { return b.stops.Ending(now.Add(-MaxEndWait)) }

// ReleaseWaits makes the spans of the waits that are kept back, without their links.
func (b *Builder) ReleaseWaits() {
	b.followParents()
	for id := range b.kept {
		b.releaseWaits(id)
	}
}

// Finish gives up on every stop that is not whole.
func (b *Builder) Finish() {
	b.stops.Finish()
	b.ReleaseWaits()
}

func spanCount(s *catalog.Stop) int { return 4 + len(s.Syncs) + len(s.Stragglers) }

func (b *Builder) finishStop(s *catalog.Stop) {
	finished := finishedStop{culprit: s.Culprit()}
	if s.Whole() {
		finished.root = b.makeStop(s)
	} else {
		b.LeftOut.Add(uint64(spanCount(s)))
	}
	if len(b.order) >= catalog.MaxOpen {
		delete(b.finished, b.order[0])
		b.order = b.order[1:]
	}
	b.finished[s.ID], b.order = finished, append(b.order, s.ID)
	b.releaseWaits(s.ID)
}

// makeStop makes the spans of a whole stop, and returns the root if it was sampled.
func (b *Builder) makeStop(s *catalog.Stop) trace.SpanContext {
	armed, waited, ran, woke := s.Phases()
	stopped, released, resumed := armed.Add(waited), armed.Add(waited+ran), armed.Add(waited+ran+woke)
	failure := s.Operation.Fields.Error
	if resumed.Sub(armed) < b.Threshold && failure == "" {
		return trace.SpanContext{}
	}
	c := rootContent(s)
	ctx, rank := context.Background(), plainStop
	if catalog.IsSlow(resumed.Sub(armed), b.Slow, failure, s.Culprit()) {
		ctx, rank, c.attributes = keep(ctx), slowStop, append(c.attributes, SlowKey.Bool(true))
	}
	if !b.budget.Take(spanCount(s), rank) {
		b.LeftOut.Add(uint64(spanCount(s)))
		return trace.SpanContext{}
	}
	if b.Before != nil {
		b.Before(s.Operation.Record)
	}
	ctx, root := b.start(ctx, c, armed)
	inBegin, begin := b.start(ctx, b.contentOf(s.Begin.Record), armed)
	withinBegin := func(r event.Record) {
		length := min(r.Duration(), waited)
		from := armed.Add(min(max(r.Start().Sub(armed), 0), waited-length))
		b.makeSpan(inBegin, b.contentOf(r), from, from.Add(length))
	}
	for _, attempt := range s.Syncs {
		withinBegin(attempt.Record)
	}
	for _, late := range s.Stragglers {
		withinBegin(late.Record)
	}
	b.end(begin, stopped)
	b.makeSpan(ctx, b.operationContent(s.Operation.Record, s.Name), stopped, released)
	b.makeSpan(ctx, b.contentOf(s.End.Record), released, resumed)
	b.end(root, resumed)
	if !root.SpanContext().IsSampled() {
		return trace.SpanContext{}
	}
	return root.SpanContext()
}

func rootContent(s *catalog.Stop) content {
	operation := s.Operation.Fields
	c := content{name: "safepoint " + Text(s.Name), status: Text(operation.Error), link: s.Operation.SpanContext(), attributes: []attribute.KeyValue{
		attribute.Int64(prefix+"safepoint_id", int64(s.ID)),
		attribute.String(prefix+"operation", Text(s.Name)),
	}}
	if s.Culprit() != "" {
		c.set(stragglerKey.String(Text(s.Culprit())))
	}
	if operation.Error != "" {
		c.set(errorTypeKey.String(Text(operation.ErrorType)))
	}
	return c
}
