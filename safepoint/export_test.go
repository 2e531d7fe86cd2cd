package safepoint

import (
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// LeaveOverRequests leaves as if every request had come while Leave's store was on its way.
func (w *Worker) LeaveOverRequests() {
	requests := w.word.And(permit) &^ permit
	w.Leave()
	w.word.Or(requests)
}

// AskForSample asks the running workers of w's shard for a wall-clock sample, and calls answered for each.
func (w *Worker) AskForSample(answered func()) {
	ws := &wallSampler{emit: func(_, _ clock.Ticks, _ *stack.Stack, _ catalog.WallFields) { answered() }}
	ws.sample(w.shard, clock.Now(), time.Millisecond)
}

// LeftOwing reports whether the worker is outside with a request.
func (w *Worker) LeftOwing() bool { return w.leftOwing() }

// Requests are the flags that Leave must answer.
var Requests = []uint32{wantStop, wantVisit, wantCheck, wantGrace}

// NoticedOnLeaving reports whether Leave's look after its store would see flags.
func NoticedOnLeaving(flags uint32) bool {
	var word atomic.Uint32
	word.Store(running | permit | flags)
	return percpu.FillTopByte(&word, outside) != byte(permit)
}
