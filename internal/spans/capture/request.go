package capture

import (
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// The states of a request.
const (
	open      = iota
	forgotten // it has ended, and is not being exported
	exported
)

// A request is a root span, and those under it that the sampler dropped.
type request struct {
	root   span
	parent trace.SpanContext // the root's; invalid if it has none

	propagates bool // the host has no provider, but has a propagator

	failed, paused atomic.Bool
	state          atomic.Uint32             // written under mu
	taken          atomic.Pointer[roomTaken] // nil until it needs the allowance

	mu      sync.Mutex
	latest  *span // of those that it keeps, but for the root
	kept    int
	omitted int    // spans that it had no room for
	reason  string // why it is exported
}

// admit reports whether a span that the sampler dropped may yet be exported.
func (r *request) admit(s *span) bool {
	if s == &r.root {
		return true
	}
	// If the root was sampled, the host has chosen to export the request without this span.
	if !r.root.exportable || r.state.Load() == forgotten {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch state := r.state.Load(); {
	case state == forgotten:
		return false
	case r.omitted > 0 || r.kept == maxSpans-1 || state == open && r.kept > 0 && r.kept%freeSpans == 0 && !r.room().takeSpans():
		r.omitted++ // and so are all later ones, which may be its children
		if state == exported {
			s.tracer.provider.exporter.spansLeftOut.Add(1)
		}
		return false
	case state == open:
		s.next, r.latest = r.latest, s
	}
	r.kept++
	return true
}

// end judges the request, whose root has just ended. followed says that the recorder was told that it is overdue.
func (r *request) end(start, end clock.Ticks, followed bool) {
	root, p := &r.root, r.root.tracer.provider
	name, length := root.key(), clock.Current().Duration(end-start)
	usual, threshold := p.usual.observe(name, length)
	var reason string
	switch {
	case length >= threshold:
		reason = catalog.ReasonSlow
	case r.failed.Load():
		reason = catalog.ReasonFailed
	case r.paused.Load():
		reason = catalog.ReasonPaused
	}
	if reason == "" {
		r.settle(forgotten, "")
		return
	}
	fields := catalog.NotableFields{Name: name.recorded(), Reason: reason, Usual: usual, Threshold: threshold, Goroutine: root.goroutine}
	p.judge.notable.Add(1)
	k := catalog.KindOf(fields.Name, reason, length)
	fields.Exported = root.exportable && p.exporter.add(r, k)
	if !fields.Exported {
		r.settle(forgotten, "")
	}
	if fields.Exported || followed || p.judge.admitToRecorder(k) {
		catalog.Notable.Emit((*spanContext)(root), start, end, fields)
	}
}

// key needs s.mu, until the span has ended.
func (s *span) key() requestKey {
	if s.parent != nil {
		return requestKey{name: catalog.BoundedName(s.name)}
	}
	return requestKey{catalog.BoundedName(s.name), catalog.BoundedName(routeIn(s.attributes))}
}

func routeIn(attributes []attribute.KeyValue) string {
	for i := len(attributes) - 1; i >= 0; i-- {
		if attributes[i].Key == catalog.RouteKey {
			return attributes[i].Value.AsString()
		}
	}
	return ""
}

// size returns how many spans the request keeps, with its root.
func (r *request) size() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return 1 + r.kept
}

// settle ends the request's open state, and lets go of its spans. If it is exported, settle returns
// them in the order that they started, and how many it had no room for.
func (r *request) settle(state uint32, reason string) (spans []*span, omitted int) {
	if !r.root.exportable {
		return nil, 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reason = reason
	r.state.Store(state)
	for s := r.latest; s != nil; {
		if state == exported {
			spans = append(spans, s)
		}
		next := s.next
		s.next = nil
		s = next
	}
	r.latest = nil
	if state == forgotten {
		r.giveRoomBack()
		return nil, 0
	}
	spans = append(spans, &r.root)
	slices.Reverse(spans) // its room is given back once they have been exported
	return spans, r.omitted
}
