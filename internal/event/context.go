package event

import (
	"context"
	"encoding/binary"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
)

// A Worker is who an event is of.
type Worker struct {
	ID   uint64
	Name string
}

func (w *Worker) words() int { return (room(w.Name, MaxString)+7)/8 + 2 }

// WorkerKey is the context key of a *Worker.
type WorkerKey struct{}

// WorkersLend is set once any context has a worker, so that a program without
// workers does not search its contexts for one.
var WorkersLend atomic.Bool

// readWorker skips the library's events, whose fields name their worker.
func (k *Kind) readWorker(ctx context.Context) (w *Worker) {
	if k.Class == General && WorkersLend.Load() {
		w, _ = ctx.Value(WorkerKey{}).(*Worker)
	}
	return w
}

// maxState is how many bytes of a tracestate are kept: twice what W3C Trace Context asks for.
const maxState = 1 << 10

// A LocalSpan is recorded with other ids than those that it shows to propagators.
type LocalSpan interface{ Recorded() trace.Span }

// SpanIn returns the span in ctx, with the ids that it is recorded with.
func SpanIn(ctx context.Context) trace.Span {
	span := trace.SpanFromContext(ctx)
	if local, ok := span.(LocalSpan); ok {
		return local.Recorded()
	}
	return span
}

// A parentSpan is the span in the context that an event ends with.
type parentSpan struct {
	ids        [spanWords]uint64
	state      trace.TraceState
	stateBytes int
}

// read finds the span in ctx, and returns its flags and the words it needs. Both are 0 if there is none.
func (p *parentSpan) read(ctx context.Context) (flags uint64, words int) {
	sc := SpanIn(ctx).SpanContext()
	traceID, spanID := sc.TraceID(), sc.SpanID()
	order := binary.LittleEndian
	p.ids = [spanWords]uint64{order.Uint64(traceID[:8]), order.Uint64(traceID[8:]), order.Uint64(spanID[:])}
	if p.ids[0]|p.ids[1] == 0 || p.ids[2] == 0 {
		return 0, 0
	}
	flags = flagSpan | uint64(sc.TraceFlags())*flagSampled&(flagSampled|flagRandom)
	if sc.IsRemote() {
		flags |= flagRemote
	}
	p.state = sc.TraceState()
	if p.state.Len() == 0 {
		return flags, spanWords
	}
	var scratch [maxState]byte
	p.stateBytes = len(appendState(scratch[:0], p.state))
	return flags | flagState, spanWords + (p.stateBytes+7)/8 + 1
}

// appendState appends the first members that fit in maxState. Unlike String it does not allocate.
func appendState(b []byte, state trace.TraceState) []byte {
	state.Walk(func(key, value string) bool {
		if len(b)+len(",=")+len(key)+len(value) > maxState {
			return false
		}
		if len(b) > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, key...), '='), value...)
		return true
	})
	return b
}
