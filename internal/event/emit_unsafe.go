package event

import (
	"context"
	"encoding/binary"
	"math"
	"unsafe"

	"go.opentelemetry.io/otel/trace"

	"github.com/fermata-go/fermata/internal/clock"
	"github.com/fermata-go/fermata/internal/percpu"
	"github.com/fermata-go/fermata/internal/stack"
)

// In this file p points to a value of the kind's struct type, and is only read.

// End records an interval from start until now.
//
//go:noinline
func (k *Kind) End(ctx context.Context, start clock.Ticks, p unsafe.Pointer) {
	end := clock.Now()
	routes := k.routes()
	length := max(end-start, 0) // counters of two processors can differ by a few ticks
	if routes == nil || length < routes.threshold {
		return
	}
	// The commonest case needs nothing of emit but the write, and is a fifth faster without it.
	if sink := routes.sole; sink != nil && isBackground(ctx) {
		cpu, words := percpu.Pin(), headerWords+k.words
		if l := sink.roomyLane(cpu, k.class, words); l != nil {
			r := l.next(words)
			r[0], r[1], r[2] = uint64(k.id)<<32|uint64(words), uint64(start), uint64(end)
			copyFlat(r[headerWords:], p)
			l.publish(words)
			percpu.Unpin(cpu)
			return
		}
		percpu.Unpin(cpu)
	}
	k.emit(ctx, routes, start, end, length, p)
}

// Instant records a moment, which no threshold applies to.
//
//go:noinline
func (k *Kind) Instant(ctx context.Context, p unsafe.Pointer) {
	if routes := k.routes(); routes != nil {
		now := clock.Now()
		k.emit(ctx, routes, now, now, math.MaxInt64, p)
	}
}

// Interval records an interval that ended at some time in the past.
func (k *Kind) Interval(ctx context.Context, start, end clock.Ticks, p unsafe.Pointer) {
	if routes, length := k.routes(), max(end-start, 0); routes != nil && length >= routes.threshold {
		k.emit(ctx, routes, start, end, length, p)
	}
}

var background = context.Background()

// isBackground compares only the types, because == on interfaces is a call.
func isBackground(ctx context.Context) bool {
	return *(*unsafe.Pointer)(unsafe.Pointer(&ctx)) == *(*unsafe.Pointer)(unsafe.Pointer(&background))
}

func copyFlat(body []uint64, p unsafe.Pointer) {
	for i := range body {
		body[i] = *(*uint64)(unsafe.Add(p, 8*i))
	}
}

// emit writes a record to each sink whose threshold is at most length.
func (k *Kind) emit(ctx context.Context, routes *routes, start, end, length clock.Ticks, p unsafe.Pointer) {
	header, body := uint64(k.id)<<32, k.bodyWords(p)
	words := headerWords + body
	var span [spanWords]uint64
	if ctx != nil && !isBackground(ctx) {
		if flags := readSpan(ctx, &span); flags != 0 {
			header |= flags
			words += spanWords
		}
	}
	var where stack.ID
	for i := range routes.list {
		route := &routes.list[i]
		if length < route.threshold {
			continue
		}
		header, words := header, words
		if route.stack {
			if where == 0 {
				where = stack.Here()
			}
			header |= flagStack
			words++
		}

		cpu := percpu.Pin()
		l := route.sink.roomyLane(cpu, k.class, words)
		if l == nil {
			l = route.sink.extend(cpu, k.class, words)
		}
		if l != nil {
			r := l.next(words)
			r[0], r[1], r[2] = header|uint64(words), uint64(start), uint64(end)
			if fields := r[headerWords:][:body]; k.flat {
				copyFlat(fields, p)
			} else {
				k.encode(fields, p)
			}
			if route.stack {
				r[headerWords+body] = uint64(where)
			}
			if header&flagSpan != 0 {
				*(*[spanWords]uint64)(r[words-spanWords:]) = span
			}
			l.publish(words)
		}
		percpu.Unpin(cpu)
	}
}

// readSpan stores the ids of the span in ctx and returns its flags, or 0 if there is none.
func readSpan(ctx context.Context, span *[spanWords]uint64) (flags uint64) {
	sc := trace.SpanFromContext(ctx).SpanContext()
	traceID, spanID := sc.TraceID(), sc.SpanID()
	order := binary.LittleEndian
	span[0], span[1], span[2] = order.Uint64(traceID[:8]), order.Uint64(traceID[8:]), order.Uint64(spanID[:])
	if span[0]|span[1] == 0 || span[2] == 0 {
		return 0
	}
	return flagSpan | uint64(sc.TraceFlags())*flagSampled&(flagSampled|flagRandom)
}
