package analysis

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/event/catalog"
)

// This file finds which of a request's spans and events it waited for, where there is no Go trace to say.
// What ran on the same goroutine or worker was waited for. What ran beside it was only if it ended just
// before the request went on; anything else may be a side branch, and is never blamed.

// An activity is a span or an event, as part of a request.
type activity struct {
	event.Record
	start, end        int64
	id, within        trace.SpanID // its own if it is a span, and that of the span that it is directly in
	goroutine, worker uint64       // 0 if not known
}

// slack is by how much the times of an event and the one around it may disagree.
const slack = int64(20 * time.Microsecond)

// narrowToRoot makes a request with no span of its own the user's event that it began with, if the longest
// began within that. Otherwise a side branch that outlives a request would make it seem longer.
func (s *subject) narrowToRoot() {
	if len(s.own) == 0 {
		return
	}
	first := slices.MinFunc(s.own, func(a, b event.Record) int {
		return cmp.Or(a.Start().Compare(b.Start()), cmp.Compare(b.Duration(), a.Duration()))
	})
	if roleOf(first.Schema()) == userRole && first.Worker().ID == 0 && first.End().After(s.longest.Start()) {
		s.start, s.end = first.UnixNano()
		s.longest = first
	}
}

type waitFinder struct {
	spans  map[trace.SpanID]bool
	waited []event.Record
}

// waitedFor returns the subject's own records that are on its critical path, as far as they show it.
func (s *subject) waitedFor() []event.Record {
	f := &waitFinder{spans: map[trace.SpanID]bool{s.id: true}}
	var all []activity
	for _, r := range s.own {
		a := activity{Record: r, within: r.SpanContext().SpanID(), worker: r.Worker().ID}
		a.start, a.end = r.UnixNano()
		if catalog.Span.Is(r) {
			fields := catalog.Span.Decode(r)
			a.id, a.within, a.goroutine = a.within, fields.ParentID(), fields.Goroutine
			f.spans[a.id] = true
			if fields.Request {
				continue
			}
		}
		// A stop holds every worker, so a pause needs no other evidence.
		if catalog.Pause.Is(r) && a.end <= s.end+slack {
			f.waited = append(f.waited, r)
		} else if a.end > a.start {
			all = append(all, a)
		}
	}
	slices.SortStableFunc(all, func(a, b activity) int { return cmp.Or(cmp.Compare(b.end, a.end), cmp.Compare(a.start, b.start)) })
	f.find(activity{start: s.start, end: s.end, id: s.id, goroutine: uint64(s.goroutine)}, all, 0)
	return f.waited
}

// find goes back from the end of outer through inner, which is by its ends, the latest first.
func (f *waitFinder) find(outer activity, inner []activity, depth int) {
	const maxDepth = 64
	cursor := outer.end
	isDirect := func(a *activity) bool {
		return a.start >= outer.start-slack && (!f.spans[a.within] || a.within == outer.id)
	}
	isInline := func(a *activity) bool {
		return a.goroutine != 0 && a.goroutine == outer.goroutine || a.worker != 0 && a.worker == outer.worker
	}
	var inline *activity // the last that was seen
	for i := 0; i < len(inner) && depth < maxDepth; i++ {
		a := inner[i]
		if a.end > cursor+slack || !isDirect(&a) {
			continue
		}
		if isInline(&a) {
			inline = &inner[i]
		} else if cursor-a.end > max(int64(time.Millisecond), (a.end-a.start)/10) || inline != nil && inline.start < a.end-slack {
			continue
		}
		f.waited, cursor = append(f.waited, a.Record), a.start
		if !a.id.IsValid() {
			a.id, a.goroutine = outer.id, outer.goroutine
		}
		first, _ := slices.BinarySearchFunc(inner, a.end+slack, func(a activity, t int64) int { return cmp.Compare(t, a.end) })
		last, _ := slices.BinarySearchFunc(inner, a.start, func(a activity, t int64) int { return cmp.Compare(t, a.end) })
		f.find(a, inner[max(first, i+1):max(last, i+1)], depth+1)
	}
}
