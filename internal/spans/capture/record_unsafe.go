package capture

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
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
func (s *span) finish(options []trace.SpanEndOption, panicked any) {
	now, p := clock.Now(), s.tracer.provider
	var config trace.SpanConfig
	if len(options) > 0 {
		config = trace.NewSpanEndConfig(options...)
	}
	if panicked != nil && s.exportable && p.sdk.recordsPanics {
		s.keepEvent(exceptionEvent(time.Now(), nil, panicked, fmt.Sprint(panicked), config.StackTrace()))
	}
	s.mu.Lock()
	if s.ended {
		s.mu.Unlock()
		return
	}
	s.ended, s.endedAt = true, now
	start, end := s.began, now
	if !config.Timestamp().IsZero() || s.details != nil && !s.details.start.IsZero() {
		start, end = s.useGivenTimes(config.Timestamp())
	}
	s.mu.Unlock()

	p.open.remove(s.place)
	if p.closed.Load() {
		return
	}
	if s.status == codes.Error || panicked != nil {
		s.request.failed.Store(true)
	}
	if catalog.Span.Wants(end - start) {
		fields := catalog.SpanFields{Name: s.name, Request: s.parent == nil, Scope: s.tracer.scope.Name, Goroutine: s.goroutine}
		fields.RemoteParent = fields.Request && s.request.parent.IsRemote()
		p.record((*spanContext)(s), start, end, fields, s.kind, s.parentID, s.status, s.attributes)
	}
	if s.parent == nil {
		s.request.end(start, end)
	} else if s.exportable && s.request.state.Load() == exported {
		p.exporter.addLate(s)
	}
}

// useGivenTimes completes the times of a span that was given either, and returns them as ticks. It needs s.mu.
func (s *span) useGivenTimes(end time.Time) (startTicks, endTicks clock.Ticks) {
	d, now := s.more(), time.Now()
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

// record emits the event of the span in ctx, on the goroutine that ends it. It fills in the rest of fields.
func (p *Provider) record(ctx context.Context, start, end clock.Ticks, fields catalog.SpanFields, kind trace.SpanKind, parent trace.SpanID, status codes.Code, attributes []attribute.KeyValue) {
	// Emit copies the texts, so they can be on the stack.
	var parentText [2 * len(parent)]byte
	if parent.IsValid() {
		fields.Parent = unsafe.String(&parentText[0], hex.Encode(parentText[:], parent[:]))
	}
	var buffer [256]byte
	text := buffer[:0]
	for i, a := range attributes {
		if !p.safe.lacks(a) && !slices.ContainsFunc(attributes[i+1:], func(later attribute.KeyValue) bool { return later.Key == a.Key }) {
			text = catalog.AppendAttribute(text, a)
		}
	}
	fields.Attributes = unsafe.String(unsafe.SliceData(text), len(text))
	if int(status) < len(statuses) {
		fields.Status = statuses[status]
	}
	fields.Kind, fields.EndGoroutine = kind.String(), goroutine.ID()
	catalog.Span.Emit(ctx, start, end, fields)
}
