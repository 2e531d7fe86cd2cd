package capture

import (
	"context"
	"encoding/hex"
	"fmt"
	"time"
	"unsafe"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/goroutine"
)

// finish is the provider's part of a span's End. panicked is nil unless a panic is unwinding through it.
func (s *span) finish(now clock.Ticks, options []trace.SpanEndOption, panicked any) {
	p := s.tracer.provider
	var given time.Time
	var withStack bool
	if len(options) > 0 {
		config := trace.NewSpanEndConfig(options...)
		given, withStack = config.Timestamp(), config.StackTrace()
	}
	if panicked != nil && s.exportable && p.sdk.recordsPanics {
		s.keepEvent(exceptionEvent(time.Now(), nil, panicked, fmt.Sprint(panicked), withStack))
	}
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		return
	}
	s.ended, s.endedAt = true, now
	start, end := s.began, now
	if !given.IsZero() || s.details != nil && !s.details.start.IsZero() {
		start, end = s.useGivenTimes(given)
	}
	s.mu.Unlock()

	followed := p.open.remove(s.place)
	if p.closed.Load() {
		return
	}
	if s.status == codes.Error || panicked != nil {
		s.request.failed.Store(true)
	}
	if catalog.Span.Wants(end - start) {
		fields := catalog.SpanFields{Name: s.name, Request: s.parent == nil, Scope: s.tracer.scope.Name, Goroutine: s.goroutine}
		fields.RemoteParent = fields.Request && s.request.parent.IsRemote()
		p.record((*spanContext)(s), start, end, &fields, trace.SpanKind(s.kind), s.parentID, s.status, s.attributes)
	}
	if s.parent == nil {
		s.request.end(start, end, followed)
	} else if s.exportable && s.request.state.Load() == exported {
		p.exporter.addLate(s)
	}
}

// useGivenTimes completes the times of a span that was given either, and returns them as ticks. It needs s.mu.
func (s *span) useGivenTimes(end time.Time) (startTicks, endTicks clock.Ticks) {
	d, now := s.more(), time.Now()
	if !s.tracer.provider.fakeTime {
		now = now.Add(-clock.Current().Duration(clock.Now() - s.endedAt)) // the host's End has run since
	}
	if d.start.IsZero() {
		d.start = now.Add(-clock.Current().Duration(s.endedAt - s.began))
	}
	d.end = end
	if end.IsZero() {
		d.end = d.start.Add(now.Sub(d.start)) // by the monotonic clock, as in the SDK
	}
	return ticksAt(d.start, now, s.endedAt), ticksAt(d.end, now, s.endedAt)
}

// ticksAt converts t, given the present on both clocks. A time that is decades away would overflow, and is brought nearer.
func ticksAt(t, now time.Time, nowTicks clock.Ticks) clock.Ticks {
	const decade = 10 * 365 * 24 * time.Hour
	return nowTicks - clock.Current().Ticks(min(max(now.Sub(t), -decade), decade))
}

var statuses = [...]string{codes.Error: catalog.StatusError, codes.Ok: catalog.StatusOK}

// record emits the event of the span in ctx, on the goroutine that ends it. It fills in the fields that are not given.
func (p *Provider) record(ctx context.Context, start, end clock.Ticks, given *catalog.SpanFields, kind trace.SpanKind, parent trace.SpanID, status codes.Code, attributes []attribute.KeyValue) {
	fields := *given
	fields.Name = catalog.RecordedName(given.Name)
	// Emit copies the texts, so they can be on the stack.
	var parentText [2 * len(parent)]byte
	if parent.IsValid() {
		fields.Parent = unsafe.String(&parentText[0], hex.Encode(parentText[:], parent[:]))
	}
	var buffer [256]byte
	text := buffer[:0]
	for i := range attributes {
		if key := attributes[i].Key; p.safe.has(key) && !hasKey(attributes[i+1:], key) {
			text = catalog.AppendAttribute(text, attributes[i])
		}
	}
	fields.Attributes = unsafe.String(unsafe.SliceData(text), len(text))
	if int(status) < len(statuses) {
		fields.Status = statuses[status]
	}
	fields.Kind, fields.EndGoroutine = kind.String(), goroutine.ID()
	catalog.Span.Emit(ctx, start, end, fields)
}

func hasKey(attributes []attribute.KeyValue, key attribute.Key) bool {
	for i := range attributes {
		if attributes[i].Key == key {
			return true
		}
	}
	return false
}
