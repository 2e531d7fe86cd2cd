package safepoint

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/event"
	"github.com/fermata-go/fermata/internal/sys/label"
)

// ErrNested is returned by Run, Enter and the operations when given the context of
// a stop that is in progress on the same synchronizer: they would wait for it, and
// it for them.
var ErrNested = errors.New("safepoint: called with the context of a stop that is still in progress")

// The context keys. Each names its synchronizer, so that the contexts of several can nest.
type (
	workerKey struct{ s *Synchronizer }
	stopKey   struct{ s *Synchronizer }
)

// A workerContext is what Worker.Context returns. It belongs to one stay, which is the time
// from an outermost Enter to its Leave, or one Run.
type workerContext struct {
	context.Context
	worker *Worker
	who    event.Worker
	ended  atomic.Bool // the stay is over, and the worker may be another Run's
}

func (c *workerContext) Value(key any) any {
	if key == (workerKey{c.worker.s}) {
		return c
	}
	if key == (event.WorkerKey{}) && !c.ended.Load() {
		return &c.who
	}
	if label.IsContextKey(key) && !c.ended.Load() {
		// Otherwise pprof.Do would take the worker's label off its goroutine.
		return c.worker.tag.ID.On(c.Context, c.who.Name).Value(key)
	}
	return c.Context.Value(key)
}

// Context returns the context of the outermost Enter, or of the Run or task.
//
// Pass it to work that this worker will wait for. A Run or Enter made with it is
// not held while this worker runs, so the two cannot deadlock a stop. An event that
// ends with it records this worker.
func (w *Worker) Context() context.Context {
	if c := w.stayCtx.Load(); c != nil {
		return c
	}
	ctx := w.ctx
	if ctx == nil {
		w.mustNotBeZero()
		return context.Background()
	}
	if w.task != nil {
		ctx = w.task.Context()
	}
	if !event.WorkersLend.Load() {
		event.WorkersLend.Store(true)
	}
	c := &workerContext{Context: ctx, worker: w, who: event.Worker{ID: w.id(), Name: w.Name()}}
	w.stayCtx.CompareAndSwap(nil, c) // a handshake's callback may call Context at the same time
	return w.stayCtx.Load()
}

// runningAncestor returns the nearest running worker that ctx descends from, or nil.
// The answer may be out of date at once, so it guides policy and never safety.
func (s *Synchronizer) runningAncestor(ctx context.Context) *workerContext {
	for {
		c, _ := ctx.Value(workerKey{s}).(*workerContext)
		if c == nil || isRunning(c.worker.word.Load()) && !c.ended.Load() {
			return c
		}
		ctx = c.Context
	}
}

// A stopContext is what a stop's function is given.
type stopContext struct {
	context.Context
	s     *Synchronizer
	ended atomic.Bool
}

func (c *stopContext) Value(key any) any {
	if key == (stopKey{c.s}) && !c.ended.Load() {
		return c
	}
	return c.Context.Value(key)
}

// nested returns ErrNested if ctx descends from the context of a stop of s that is in progress.
func (s *Synchronizer) nested(ctx context.Context) error {
	if s.gate.Load() != nil && ctx.Value(stopKey{s}) != nil {
		return ErrNested
	}
	return nil
}
