package runtime

import (
	"context"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/safepoint"
)

// A runner is a goroutine's part in the scheduler: all that a task needs only once it has
// a goroutine. The runner of a task from Go goes on to other such tasks while there are any.
type runner struct {
	rt   *Runtime
	wake chan struct{}                 // see the scheduler's invariant 5
	body func(*safepoint.Worker) error // r.call, bound once

	// Only the runner's goroutine uses these.
	sliceStart, sliceEnd, yieldedAt clock.Ticks
	workerID                        uint64

	worker    atomic.Pointer[safepoint.Worker] // the latest that it ran, which may be another runner's by now
	polled    atomic.Bool                      // it has called Due since the monitor's last tick
	inTask    atomic.Bool                      // while its task runs: it is in the task's code, and not the scheduler's
	mustYield atomic.Bool                      // at its next poll
	stuck     atomic.Bool                      // there is a loan in place of its slot; written under rt.mu
	context   atomic.Pointer[taskContext]      // nil until the task asks for it
	cancelled atomic.Bool                      // its task's cause is set

	// Guarded by rt.mu. The first two do not change while the task runs, so the goroutine reads them without.
	task                  *Task
	queuedAt              clock.Ticks
	slicedLink, childLink list.Link[Task] // in rt.slicedOut and rt.waitingChildren
	silence               silence
	ownsMutex             bool // it queues in Lock, which has won the mutex
	rescued               bool // its latest slice was a rescue

	// Written under rt.mu, and handed by unlock to the runner's goroutine.
	nextToWake     *runner
	runs           bool
	needsGoroutine bool

	_ [percpu.CacheLine]byte
}

// newRunner needs rt.mu.
func (rt *Runtime) newRunner(t *Task) *runner {
	r, _ := rt.spareRunners.Get().(*runner)
	if r == nil {
		r = &runner{rt: rt, wake: make(chan struct{}, 1)}
		r.body = r.call
	}
	r.attach(t)
	return r
}

// attach needs rt.mu.
func (r *runner) attach(t *Task) {
	r.task, r.slicedLink.Item, r.childLink.Item, t.runner = t, t, t, r
}

// detach clears what is left of a task that has ended.
func (r *runner) detach() {
	r.task, r.slicedLink.Item, r.childLink.Item = nil, nil, nil
	r.context.Store(nil)
	r.cancelled.Store(false)
}

// A taskContext ends with its task, and tells a Run that is given it who its parent is.
type taskContext struct {
	context.Context
	cancel context.CancelCauseFunc
	task   *Task
}

// parentKey holds the runtime, so that tasks of several can nest.
type parentKey struct{ rt *Runtime }

func (c *taskContext) Value(key any) any {
	if key == (parentKey{c.task.group.rt}) {
		return c.task
	}
	return c.Context.Value(key)
}

// Context stores the context and then loads cancelled, and Cancel does the reverse. So at
// least one of them cancels the context, and Context needs no lock.
func (r *runner) Context() context.Context {
	if c := r.context.Load(); c != nil {
		return c
	}
	c := &taskContext{task: r.task}
	c.Context, c.cancel = context.WithCancelCause(r.task.ctx)
	first := r.context.CompareAndSwap(nil, c)
	if !first {
		c.cancel(nil)
	} else if r.cancelled.Load() {
		c.cancel(r.task.cause)
	}
	return r.context.Load()
}

// serve is the goroutine of tasks that Go started.
func (r *runner) serve() {
	now := clock.Now()
	r.yieldedAt = now
	more := true
	defer func() {
		if !more {
			return
		}
		value := recover()
		if value == nil {
			r.finish(errGoexit, false)
			return
		}
		e := &PanicError{Task: r.task.name, Value: value, Stack: string(debug.Stack())}
		defer r.finish(e, false) // even if onPanic panics, which then ends the process as intended
		r.emitPanic(value)
		evidence.Save()
		r.rt.onPanic(e)
	}()
	for more {
		// Tasks too short to reach a slice's end would never let the host in.
		if now-r.yieldedAt >= r.rt.sliceTicks {
			now = r.yieldToHost()
		}
		pprof.SetGoroutineLabels(r.task.ctx)
		now, more = r.finish(r.execute(now, true), true)
	}
}

// runOnCaller is the rest of Run, once its task may run.
func (r *runner) runOnCaller() (err error) {
	t := r.task
	err = errUnwind
	defer func() {
		value := recover()
		if value != nil {
			r.emitPanic(value)
		}
		r.finish(err, false)
		err = t.err
		if value != nil {
			evidence.Save()
			panic(value) // the frames that panicked are still on the stack, so a traceback shows them
		}
	}()
	return r.execute(clock.Now(), false)
}

func (r *runner) execute(now clock.Ticks, ownGoroutine bool) error {
	r.workerID = 0
	r.beginSlice(now)
	return synchronizer.Run(r.rt.Synchronizer, r.task.ctx, r.task.name, r, ownGoroutine, r.body)
}

func (r *runner) call(w *safepoint.Worker) error {
	if r.worker.Load() != w {
		r.worker.Store(w)
	}
	r.workerID = synchronizer.ID(w)
	r.emitQueue()
	return r.task.fn(w)
}

// finish ends the runner's task. If wantsMore, the runner may be given another task;
// unless it is, the caller must not touch the runner again.
func (r *runner) finish(err error, wantsMore bool) (now clock.Ticks, more bool) {
	rt, now := r.rt, clock.Now()
	err = r.report(err, now)
	if c := r.context.Load(); c != nil {
		defer c.cancel(errEnded)
	}
	rt.mu.Lock()
	defer rt.unlock()
	rt.end(r.task, err, now)
	r.detach()
	if wantsMore {
		rt.dispatch(now, r)
	} else {
		rt.dispatch(now, nil)
	}
	more = r.task != nil
	if !more {
		rt.spareRunners.Put(r)
	}
	return now, more
}

// report records the task's end, and returns err with any cause that a context's error hides.
func (r *runner) report(err error, now clock.Ticks) (result error) {
	result = err
	if err != nil {
		// The methods of a typed nil may panic. That is for whoever gets the error to
		// find: the task has ended all the same, and must give up its slot.
		defer func() { _ = recover() }()
		if isContextError(err) {
			result = withCause(err, context.Cause(r.Context()))
		}
	}
	r.task.emitRun(r.workerID, result, now)
	return result
}
