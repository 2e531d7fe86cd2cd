package capture

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
)

// This file bounds what requests keep in case they are exported: see invariant 4.

const (
	// maxSpans bounds what is exported of one request, at half of the SDK's default queue.
	maxSpans = 1024
	// freeSpans is how many any request may keep, and how many it takes from the allowance at a time.
	freeSpans = 32
	// sharedSpans is the allowance of spans: at about 600 bytes for a span and its attributes, 40 MiB.
	sharedSpans = 1 << 16

	// freeBytes is what any span may keep. A server's span from otelhttp has about three quarters of that.
	freeBytes = 2 << 10
	// maxBytes bounds what one request takes beyond that. A gRPC receiver would refuse more in one batch.
	maxBytes = 4 << 20
	// sharedBytes is the allowance of bytes.
	sharedBytes = 32 << 20
	// itemBytes is what an attribute or an event takes beside its texts. A link takes a half more.
	itemBytes = 64
)

// An allowance is the room that all requests share, or what one has taken of that.
type allowance struct{ spans, bytes atomic.Int64 }

// roomTaken is a request's part of the allowance. It is apart from the request so that it outlives one that never ends.
type roomTaken struct {
	allowance
	from *allowance
}

// take moves n from one count to another, if it is there.
func take(from, to *atomic.Int64, n int) bool {
	if from.Add(-int64(n)) < 0 {
		from.Add(int64(n))
		return false
	}
	to.Add(int64(n))
	return true
}

func (t *roomTaken) takeSpans() bool { return take(&t.from.spans, &t.spans, freeSpans) }

func (t *roomTaken) takeBytes(n int) bool {
	return t.bytes.Load()+int64(n) <= maxBytes && take(&t.from.bytes, &t.bytes, n)
}

func (t *roomTaken) giveBack() {
	t.from.spans.Add(t.spans.Swap(0))
	t.from.bytes.Add(t.bytes.Swap(0))
}

// room returns what the request has taken, which is given back at the latest when it is collected.
func (r *request) room() *roomTaken {
	if r.taken.Load() == nil {
		taken := &roomTaken{from: &r.root.tracer.provider.allowance}
		first := r.taken.CompareAndSwap(nil, taken)
		if first {
			runtime.AddCleanup(r, (*roomTaken).giveBack, taken)
		}
	}
	return r.taken.Load()
}

func (r *request) giveRoomBack() {
	if taken := r.taken.Load(); taken != nil {
		taken.giveBack()
	}
}

// grow notes that the span keeps so many more bytes, or fewer, and shortens it if there is no room for them.
// It needs s.mu, once Start has returned.
func (s *span) grow(bytes int) {
	if !s.exportable {
		return
	}
	total := int(s.bytes) + bytes
	if total <= freeBytes && (s.details == nil || !s.details.shortened) {
		s.bytes = int32(total)
		return
	}
	d := s.more()
	lacking := max(total-freeBytes-d.bytesTaken, 0)
	fits := !d.shortened && (lacking == 0 || s.request.state.Load() != forgotten && s.request.room().takeBytes(lacking))
	if !fits {
		s.shorten()
		return
	}
	s.bytes, d.bytesTaken = int32(total), d.bytesTaken+lacking
}

// shorten lets go of all but what a recording would hold. It cuts no value, since the host's
// processors might not know half a secret for one. It needs s.mu, once Start has returned.
func (s *span) shorten() {
	d, safe := s.more(), &s.tracer.provider.safe
	s.startAttributes = 0
	s.compactAttributes(math.MaxInt)
	kept := slices.DeleteFunc(s.attributes, func(a attribute.KeyValue) bool {
		return !safe.has(a.Key) || sizeOf([]attribute.KeyValue{a}) > itemBytes+catalog.MaxName
	})
	d.droppedAttributes += len(s.attributes) - len(kept)
	s.attributes = append([]attribute.KeyValue(nil), kept...)
	if len(s.name) > catalog.MaxName {
		s.name = catalog.RecordedName(s.name)
	}
	d.shortened, d.description, d.events, d.links, d.droppedEvents, d.droppedLinks = true, "", nil, nil, 0, 0
}

func sizeOf(attributes []attribute.KeyValue) (bytes int) {
	for i := range attributes {
		a := &attributes[i]
		bytes += itemBytes + len(a.Key)
		switch a.Value.Type() {
		case attribute.INVALID, attribute.BOOL, attribute.INT64, attribute.FLOAT64:
		case attribute.STRING:
			bytes += len(a.Value.AsString())
		case attribute.STRINGSLICE:
			for _, s := range a.Value.AsStringSlice() {
				bytes += itemBytes/4 + len(s)
			}
		default:
			bytes += len(a.Value.Emit()) //nolint:staticcheck // what replaces it is newer than the oldest OpenTelemetry that is supported
		}
	}
	return bytes
}

func sizeOfEvent(e spanEvent) int { return itemBytes + len(e.name) + sizeOf(e.attributes) }
func sizeOfLink(l trace.Link) int { return itemBytes*3/2 + sizeOf(l.Attributes) }
