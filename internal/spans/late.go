package spans

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/text"
)

// A LateProvider may export a span that its sampler dropped, once that span's request has ended.
type LateProvider interface {
	trace.TracerProvider
	// ExportsLate reports whether it ever does. If so, it samples each span that [Keep] is true of.
	ExportsLate() bool
	// TakeExported returns the spans that it has so exported since the last call, each with the reason.
	TakeExported() map[trace.SpanID]string
}

// generationBytes is half of what each class of event may take while its parents' fate is unknown.
const generationBytes = 2 << 20

// A recent is a map that forgets its older half when the newer has reached a size.
type recent[V any] struct {
	newer, older map[trace.SpanID]V
	size         int
}

// makeRoom comes before each write to newer.
func (r *recent[V]) makeRoom(size int) {
	r.size += size
	if r.newer == nil || r.size > generationBytes {
		r.newer, r.older, r.size = map[trace.SpanID]V{}, r.newer, size
	}
}

// A dropped is an event whose span the sampler dropped along with its parent.
type dropped struct {
	wait
	stop finishedStop
}

// lateSpans lets the spans of events follow their parents, if those are exported after all.
type lateSpans struct {
	provider LateProvider // nil if it exports nothing late
	exported recent[string]
	// A flood of the user's events must not push out a request's pause.
	waits, others recent[[]dropped]
}

// reason returns why the parent of r was exported after all, or "" if it has not been.
func (l *lateSpans) reason(r event.Record) string {
	if len(l.exported.newer) == 0 {
		return ""
	}
	parent := r.SpanContext().SpanID()
	if reason, ok := l.exported.newer[parent]; ok {
		return reason
	}
	return l.exported.older[parent]
}

func (l *lateSpans) remember(in *recent[[]dropped], d dropped) {
	if l.provider == nil || !d.HasSpan() || d.SpanContext().IsSampled() {
		return
	}
	const overhead = 192
	in.makeRoom(d.Size() + overhead)
	d.Record, d.straggler = d.Clone(), text.Copy(d.straggler)
	parent := d.SpanContext().SpanID()
	in.newer[parent] = append(in.newer[parent], d)
}

// followParents makes the spans of the events whose parents have been exported since the last call.
func (b *Builder) followParents() {
	if b.late.provider == nil {
		return
	}
	for parent, reason := range b.late.provider.TakeExported() {
		const entryBytes = 64
		b.late.exported.makeRoom(entryBytes)
		b.late.exported.newer[parent] = reason
		for _, generation := range []map[trace.SpanID][]dropped{b.late.waits.older, b.late.waits.newer} {
			for _, d := range generation[parent] {
				b.makeWait(d.wait, d.stop)
			}
			delete(generation, parent)
		}
		for _, generation := range []map[trace.SpanID][]dropped{b.late.others.older, b.late.others.newer} {
			for _, d := range generation[parent] {
				b.Add(d.Record)
			}
			delete(generation, parent)
		}
	}
}
