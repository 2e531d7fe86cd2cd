package capture

import (
	"reflect"
	"runtime"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// maxItems bounds a span's attributes, events and links where the SDK's limit is higher, or there is none.
const maxItems = 1024

// details are what few spans have.
type details struct {
	start, end  time.Time // zero unless they were given
	description string
	events      []spanEvent
	links       []trace.Link

	// How many the SDK would have dropped by now, and are gone.
	droppedAttributes, droppedEvents, droppedLinks int
}

type spanEvent struct {
	name       string
	time       time.Time
	attributes []attribute.KeyValue
}

// more needs s.mu, once Start has returned.
func (s *span) more() *details {
	if s.details == nil {
		s.details = new(details)
	}
	return s.details
}

func bounded(limit int) int {
	if limit < 0 {
		return maxItems
	}
	return min(limit, maxItems)
}

// addAttributes needs s.mu.
func (s *span) addAttributes(attributes []attribute.KeyValue) {
	p, limit := s.tracer.provider, maxItems
	if s.exportable {
		s.attributes, limit = append(s.attributes, attributes...), bounded(p.sdk.limits.AttributeCountLimit)
	} else {
		for _, a := range attributes {
			if !p.safe.lacks(a) {
				s.attributes = append(s.attributes, a)
			}
		}
	}
	if len(s.attributes)-s.startAttributes > 2*max(limit, 16) {
		s.compactAttributes(limit)
	}
}

// compactAttributes does now what the SDK will do: each key keeps its first place and its last value,
// and keys past the limit are dropped. It needs s.mu.
func (s *span) compactAttributes(limit int) {
	places := map[attribute.Key]int{}
	for _, a := range s.attributes[:s.startAttributes] {
		if a.Valid() && len(places) < limit {
			places[a.Key] = -1 // its next value goes after the start's attributes, which processors see first
		}
	}
	kept := s.attributes[:s.startAttributes]
	for _, a := range s.attributes[s.startAttributes:] {
		switch at, known := places[a.Key]; {
		case !a.Valid() || !known && len(places) >= limit:
			s.more().droppedAttributes++
		case known && at >= 0:
			kept[at] = a
		default:
			places[a.Key], kept = len(kept), append(kept, a)
		}
	}
	clear(s.attributes[len(kept):])
	s.attributes = kept
}

// keepLatest appends item, and drops the oldest past limit, as the SDK does.
func keepLatest[T any](items []T, item T, limit int, dropped *int) []T {
	items = append(items, item)
	excess := max(len(items)-bounded(limit), 0)
	*dropped += excess
	clear(items[:excess])
	return items[excess:]
}

func (s *span) keepEvent(e spanEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		d := s.more()
		d.events = keepLatest(d.events, e, s.tracer.provider.sdk.limits.EventCountLimit, &d.droppedEvents)
	}
}

func (s *span) keepLink(link trace.Link) {
	if !link.SpanContext.IsValid() && len(link.Attributes) == 0 && link.SpanContext.TraceState().Len() == 0 {
		return // the specification says to ignore it
	}
	link.Attributes = slices.Clone(link.Attributes)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		d := s.more()
		d.links = keepLatest(d.links, link, s.tracer.provider.sdk.limits.LinkCountLimit, &d.droppedLinks)
	}
}

// exceptionEvent returns the event that the SDK makes of an error or a panic's value.
func exceptionEvent(at time.Time, attributes []attribute.KeyValue, value any, message string, withStack bool) spanEvent {
	t := reflect.TypeOf(value)
	typeName := t.String()
	if t.Name() != "" {
		typeName = t.PkgPath() + "." + t.Name()
	}
	attributes = append(attributes, attribute.String("exception.type", typeName), attribute.String("exception.message", message))
	if withStack {
		text := make([]byte, 2048)
		attributes = append(attributes, attribute.String("exception.stacktrace", string(text[:runtime.Stack(text, false)])))
	}
	return spanEvent{"exception", at, attributes}
}
