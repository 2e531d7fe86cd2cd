package event

import (
	"context"
	"math"
	"runtime"
	"time"
	"unsafe"

	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/sys/stack"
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
		if l := sink.seriesWithRoom(cpu, k.Class, words); l != nil {
			r := l.next(words)
			r[0] = uint64(k.Index)<<32 | uint64(words)
			r[1], r[2] = stamps(start, end)
			copyFlat(r[headerWords:], p)
			l.publish(words)
			percpu.Unpin(cpu)
			return
		}
		percpu.Unpin(cpu)
	}
	k.emit(ctx, routes, k.Class, start, end, length, nil, p)
}

// Instant records a moment, which no threshold applies to.
//
//go:noinline
func (k *Kind) Instant(ctx context.Context, p unsafe.Pointer) {
	if routes := k.routes(); routes != nil {
		now := clock.Now()
		k.emit(ctx, routes, k.Class, now, now, math.MaxInt64, nil, p)
	}
}

// Interval records an interval that ended at some time in the past.
func (k *Kind) Interval(ctx context.Context, class Class, start, end clock.Ticks, p unsafe.Pointer) {
	if routes, length := k.routes(), max(end-start, 0); routes != nil && length >= routes.threshold {
		k.emit(ctx, routes, class, start, end, length, nil, p)
	}
}

// stamps returns the times to write, for an emitter that is pinned. On arm64 a goroutine can end
// two events within one tick, and move to another series before it writes the second. A move
// takes several ticks, so one more on a record that is written late keeps the two in order.
func stamps(start, end clock.Ticks) (from, to uint64) {
	if runtime.GOARCH == "arm64" && clock.Now()-end > 1 {
		return uint64(start + 1), uint64(end + 1)
	}
	return uint64(start), uint64(end)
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

// An emission is what all the records of one event share.
type emission struct {
	header    uint64
	body      int // words
	worker    *Worker
	span      parentSpan
	addresses []uintptr
	trim      stack.Trim
}

// emit writes a record to each sink whose threshold is at most length. where is the
// event's stack, if it is not the caller's.
func (k *Kind) emit(ctx context.Context, routes *routes, class Class, start, end, length clock.Ticks, where *stack.Stack, p unsafe.Pointer) {
	if routes.stack && where == nil && k.source == nil {
		k.emitWithCaller(ctx, routes, class, start, end, length, p)
		return
	}
	var e emission
	e.addresses, e.trim = where.Addresses()
	k.write(ctx, &e, nil, routes, class, start, end, length, p)
}

// emitWithCaller is a function of its own so that other events do not pay for clearing its buffer.
//
//go:noinline
func (k *Kind) emitWithCaller(ctx context.Context, routes *routes, class Class, start, end, length clock.Ticks, p unsafe.Pointer) {
	var buffer [stack.MaxDepth]uintptr
	k.write(ctx, &emission{trim: stack.TrimLibrary}, buffer[:], routes, class, start, end, length, p)
}

// write does emit's work. If buffer is not nil, the caller's stack is captured there when a sink keeps the event.
func (k *Kind) write(ctx context.Context, e *emission, buffer []uintptr, routes *routes, class Class, start, end, length clock.Ticks, p unsafe.Pointer) {
	var kept bool
	var id ID // of the record that was written last
	addresses := e.addresses
	for i := range routes.list {
		route := &routes.list[i]
		if !route.twin {
			kept = length >= route.threshold && (route.throttle == nil || route.throttle.admit(end))
		}
		if !kept {
			continue
		}
		if e.header == 0 {
			k.describe(ctx, e, p)
		}
		header := e.header
		if route.stack {
			if buffer != nil && addresses == nil {
				addresses = buffer[:stack.Walk(buffer)]
			}
			header += flagStack + uint64(len(addresses)) + 1
		}
		if route.twin {
			header += flagID + 1
		}

		cpu, words := percpu.Pin(), int(header&lengthMask)
		l := route.sink.seriesWithRoom(cpu, class, words)
		if l == nil {
			l = route.sink.extend(cpu, class)
		}
		if l == nil {
			id = 0
			percpu.Unpin(cpu)
			continue
		}
		r := l.next(words)
		r[0] = header
		r[1], r[2] = stamps(start, end)
		r = r[headerWords:]
		if k.flat {
			copyFlat(r[:e.body], p)
		} else {
			k.encode(r[:e.body], p)
		}
		if len(r) > e.body {
			e.putExtras(r, uint32(header), addresses, id)
		}
		id = l.nextID()
		l.publish(words)
		percpu.Unpin(cpu)
	}
}

// describe reads the context and measures the fields, for the first sink that keeps the event.
func (k *Kind) describe(ctx context.Context, e *emission, p unsafe.Pointer) {
	e.body = k.bodyWords(p)
	e.header = uint64(k.Index)<<32 + uint64(headerWords+e.body)
	if ctx == nil || isBackground(ctx) {
		return
	}
	flags, words := e.span.read(ctx)
	e.header += flags + uint64(words)
	e.worker = k.readWorker(ctx)
	if e.worker != nil {
		e.header += flagWorker + uint64(e.worker.words())
	}
}

// putExtras writes what follows the fields.
func (e *emission) putExtras(body []uint64, flags uint32, addresses []uintptr, id ID) {
	n := e.body
	if flags&flagWorker != 0 {
		n = e.worker.put(body, n)
	}
	if flags&flagStack != 0 {
		body[n+len(addresses)] = putStack(body, n, addresses, e.trim)
		n += len(addresses) + 1
	}
	if flags&flagState != 0 {
		appendState(asBytes(body)[8*n:8*n], e.span.state)
		n = putStateWord(body, n, e.span.stateBytes)
	}
	if flags&flagSpan != 0 {
		*(*[spanWords]uint64)(body[n:]) = e.span.ids
	}
	if flags&flagID != 0 {
		body[len(body)-1] = uint64(id)
	}
}

// put writes the worker at a word offset, and returns the offset after it.
func (w *Worker) put(body []uint64, offset int) int {
	end := offset + w.words()
	body[end-2], body[end-1] = putText(body, 8*offset, w.Name, MaxString), w.ID
	return end
}

// putStateWord follows a tracestate's bytes, which are at a word offset, and returns the offset after the word.
func putStateWord(body []uint64, offset, bytes int) int {
	end := offset + (bytes+7)/8 + 1
	body[end-1] = uint64(8*offset)<<32 | uint64(bytes)
	return end
}

// Record returns a record that is in no sink, whether or not any wants the kind.
func (k *Kind) Record(ctx context.Context, start, end time.Time, p unsafe.Pointer) Record {
	var e emission
	k.describe(ctx, &e, p)
	words := make([]uint64, 1+e.header&lengthMask-headerWords)
	words[0] = uint64(uint32(e.header)&^lengthMask) | uint64(len(words)-1)
	k.encode(words[1:][:e.body], p)
	e.putExtras(words[1:], uint32(e.header), nil, 0)
	return Record{&k.Schema, start.UnixNano(), max(end.Sub(start), 0), &words[0]}
}
