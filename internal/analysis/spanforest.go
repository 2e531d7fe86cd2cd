package analysis

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// A spanKey tells a span from all others.
type spanKey struct {
	trace trace.TraceID
	span  trace.SpanID
}

// spanKeyOf returns the span that r is, or that it ended in.
func spanKeyOf(r event.Record) spanKey { return spanKey{r.TraceID(), r.SpanContext().SpanID()} }

// spanFields returns the fields of one of the host's spans. One in progress has only its name and its place.
func spanFields(r event.Record) (f catalog.SpanFields, isSpan bool) {
	switch r.Schema().Name {
	case catalog.Span.Name:
		return catalog.Span.Decode(r), true
	case catalog.InProgress.Name:
		open := catalog.InProgress.Decode(r)
		f = catalog.SpanFields{Name: open.Name, Request: open.Kind == catalog.OpenRequest, Parent: open.Parent}
		return f, f.Request || open.Kind == catalog.OpenSpan
	}
	return f, false
}

// IsSpan reports whether r is one of the host's spans, ended or in progress.
func IsSpan(r event.Record) bool {
	_, isSpan := spanFields(r)
	return isSpan
}

// IsRequest reports whether r is the root span of a request, ended or in progress.
func IsRequest(r event.Record) bool {
	f, _ := spanFields(r)
	return f.Request
}

// SpanName returns the name of a span. A request's is the one that it is counted under.
func SpanName(r event.Record) string {
	f, _ := spanFields(r)
	if f.Request {
		return f.RequestName()
	}
	return f.Name
}

// byStart orders events by their starts, and puts one that contains another before that.
func byStart(a, b event.Record) int {
	if order := cmp.Or(a.Start().Compare(b.Start()), cmp.Compare(b.Duration(), a.Duration())); order != 0 {
		return order
	}
	first, second := spanKeyOf(a), spanKeyOf(b)
	return bytes.Compare(first.span[:], second.span[:])
}

// A SpanTree is an event, and if that is a span, the spans and events under it in the order that they started.
type SpanTree struct {
	event.Record
	Children []SpanTree
}

// A SpanForest keeps events under their parents, which may come later or never. The zero SpanForest is empty.
type SpanForest struct {
	Bytes    int // of the events that it has
	children map[spanKey][]event.Record
}

// Add keeps r, which must be a clone, under its parent if it is a span, and else under the span that it ended in.
func (f *SpanForest) Add(r event.Record) {
	parent := spanKeyOf(r)
	if fields, isSpan := spanFields(r); isSpan {
		parent.span = fields.ParentID()
	}
	if f.children == nil {
		f.children = map[spanKey][]event.Record{}
	}
	f.children[parent] = append(f.children[parent], r)
	f.Bytes += r.Size()
}

// Take removes all that is under root, and returns it.
func (f *SpanForest) Take(root event.Record) SpanTree {
	if !IsSpan(root) {
		return SpanTree{Record: root}
	}
	return SpanTree{root, f.takeChildren(spanKeyOf(root))}
}

func (f *SpanForest) takeChildren(parent spanKey) (trees []SpanTree) {
	children := f.children[parent]
	delete(f.children, parent)
	slices.SortStableFunc(children, byStart)
	for _, child := range children {
		f.Bytes -= child.Size()
		trees = append(trees, f.Take(child))
	}
	return trees
}

// TakeAll empties the forest. It returns a tree for each event whose parent it does not have, in the order that they started.
func (f *SpanForest) TakeAll() (trees []SpanTree) {
	present := map[spanKey]bool{}
	for _, children := range f.children {
		for _, r := range children {
			if IsSpan(r) {
				present[spanKeyOf(r)] = true
			}
		}
	}
	for _, parent := range slices.Collect(maps.Keys(f.children)) {
		if !present[parent] {
			trees = append(trees, f.takeChildren(parent)...)
		}
	}
	for parent := range f.children { // spans that are their own ancestors, as when ids repeat
		trees = append(trees, f.takeChildren(parent)...)
	}
	slices.SortStableFunc(trees, func(a, b SpanTree) int { return byStart(a.Record, b.Record) })
	return trees
}

// SpanTrees arranges events under their spans. A span that was in progress at a dump is there once, as it was last seen.
func SpanTrees(records []event.Record) []SpanTree {
	var forest SpanForest
	open := map[spanKey]event.Record{}
	for _, r := range records {
		if !catalog.InProgress.Is(r) || !IsSpan(r) {
			forest.Add(r)
		} else if key := spanKeyOf(r); r.Duration() >= open[key].Duration() {
			open[key] = r
		}
	}
	for _, r := range records {
		if catalog.Span.Is(r) {
			delete(open, spanKeyOf(r))
		}
	}
	for _, r := range open {
		forest.Add(r)
	}
	return forest.TakeAll()
}
