package capture

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
)

// minCompacted is how many attributes a span is given after its start before it looks for repeats.
const minCompacted = 256

// details are what few spans have.
type details struct {
	start, end  time.Time // zero unless they were given
	description string
	events      []spanEvent
	links       []trace.Link

	// How many the SDK would have dropped by now, and are gone.
	droppedAttributes, droppedEvents, droppedLinks int

	compacted  int  // how many attributes the last compaction left
	bytesTaken int  // from the allowance
	shortened  bool // there was no room for its bytes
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

// addAttributes needs s.mu.
func (s *span) addAttributes(attributes []attribute.KeyValue) {
	p, limit := s.tracer.provider, math.MaxInt
	if s.exportable {
		s.attributes, limit = append(s.attributes, attributes...), p.sdk.maxAttributes
		s.grow(sizeOf(attributes))
	} else {
		for i := range attributes {
			if p.safe.has(attributes[i].Key) {
				s.attributes = append(slices.Grow(s.attributes, min(len(attributes)-i, 4)), attributes[i])
			}
		}
	}
	if added := len(s.attributes) - int(s.startAttributes); added > minCompacted && added > 2*s.more().compacted {
		before := sizeOf(s.attributes)
		s.compactAttributes(limit)
		s.grow(sizeOf(s.attributes) - before)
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
	s.attributes, s.more().compacted = kept, len(kept)
}

// keepLatest appends item, and drops the oldest past limit, as the SDK does. It returns by how many bytes the items grew.
func keepLatest[T any](items *[]T, item T, limit int, dropped *int, size func(T) int) (bytes int) {
	*items, bytes = append(*items, item), size(item)
	if len(*items) > limit {
		bytes -= size((*items)[0])
		clear((*items)[:1])
		*items = (*items)[1:]
		*dropped++
	}
	return bytes
}

func (s *span) keepEvent(e spanEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		d := s.more()
		s.grow(keepLatest(&d.events, e, s.tracer.provider.sdk.maxEvents, &d.droppedEvents, sizeOfEvent))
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
		s.grow(keepLatest(&d.links, link, s.tracer.provider.sdk.maxLinks, &d.droppedLinks, sizeOfLink))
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
