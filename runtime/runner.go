package runtime

import (
	"context"
	"runtime/debug"
	"runtime/pprof"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/safepoint"
)

// A runner is a goroutine's part in the scheduler: all that a task needs only once
// it has started. It runs one task after another for as long as it is given new ones.
type runner struct {
	rt     *Runtime
	signal chan bool                     // see invariant 4
	body   func(*safepoint.Worker) error // r.call, bound once

	// The goroutine's own.
	sliceStart, sliceEnd clock.Ticks
	breathed             clock.Ticks
	workerID             uint64

	worker   atomic.Pointer[safepoint.Worker] // the latest that it ran; a stale nudge is harmless
	beats    percpu.Counter                   // its looks at the clock
	between  percpu.Counter                   // 1 while it holds a slot, but is not in the task's code
	recalled atomic.Bool                      // it must yield at its next poll
	stuck    atomic.Bool                      // its slot is lent; written under the runtime's lock

	// Both are cleared once its task has ended.
	own       atomic.Pointer[taskContext]
	cancelled atomic.Bool // its task's cause is final

	// Guarded like its task. Its own goroutine may read task without.
	task      *Task
	queuedAt  clock.Ticks
	silence   silence
	borrowed  bool // the goroutine is Run's caller
	abortable bool // it queues in Lock, with the mutex
	nesting

	// Handed from grantAndWake to unlock.
	next   *runner
	unborn bool // it needs a goroutine

	_ [percpu.CacheLine]byte
}

// setBetween is called by the runner's goroutine, or under the lock while that waits.
func (r *runner) setBetween(between bool) {
	if between {
		r.between.Store(1)
	} else {
		r.between.Store(0)
	}
}

func (r *runner) isBetween() bool { return r.between.Load() != 0 }

// prepare is called as the runner's task is given a slot.
func (r *runner) prepare() {
	r.queuedAt, r.silence, r.abortable = r.task.since, silence{}, false
	r.setBetween(true)
}

func (rt *Runtime) takeRunner(t *Task) *runner {
	r, _ := rt.spares.Get().(*runner)
	if r == nil {
		r = &runner{rt: rt, signal: make(chan bool, 1)}
		r.body = r.call
	}
	r.task, t.runner, r.borrowed = t, r, false
	return r
}

// forget clears what is left of a task that has ended.
func (r *runner) forget() {
	r.task, r.nesting = nil, nesting{}
	if r.own.Load() != nil {
		r.own.Store(nil)
	}
	if r.cancelled.Load() || r.recalled.Load() {
		r.cancelled.Store(false)
		r.recalled.Store(false)
	}
}

func (rt *Runtime) spareRunner(r *runner) {
	r.forget()
	rt.spares.Put(r)
}

// serve is the goroutine of tasks that Go started.
func (r *runner) serve() {
	now := clock.Now()
	r.breathed = now
	returned := false
	defer func() {
		if returned {
			return
		}
		err := errGoexit
		if value := recover(); value != nil {
			e := &PanicError{Task: r.task.name, Value: value, Stack: string(debug.Stack())}
			err = e
			// If the report panics in turn, that ends the process as intended.
			defer func() { r.finish(err, false) }()
			r.emitPanic(value)
			evidence.Save()
			r.rt.onPanic(e)
			return
		}
		r.finish(err, false)
	}()
	for more := true; more; {
		// Tasks too short to reach a slice's end would never let the host in.
		if now-r.breathed >= r.rt.sliceTicks {
			now = r.breathe()
		}
		pprof.SetGoroutineLabels(r.task.ctx)
		now, more = r.finish(r.execute(now), true)
	}
	returned = true
}

// runBorrowed is the rest of Run, once its task has a slot.
func (r *runner) runBorrowed() (err error) {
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
	return r.execute(clock.Now())
}

func (r *runner) execute(now clock.Ticks) error {
	t := r.task
	r.workerID = 0
	r.startSlice(now)
	return synchronizer.Run(r.rt.Synchronizer, t.ctx, t.name, r, !r.borrowed, r.body)
}

func (r *runner) call(w *safepoint.Worker) error {
	if r.worker.Load() != w {
		r.worker.Store(w)
	}
	r.workerID = synchronizer.ID(w)
	r.emitQueue()
	return r.task.fn(w)
}

// finish ends the runner's task. If the runner is willing, it may be given another;
// if it is not given one, the caller must not touch it again.
func (r *runner) finish(err error, willing bool) (now clock.Ticks, more bool) {
	now = clock.Now()
	if err == nil {
		r.task.emitRun(r.workerID, nil, now)
	} else {
		err = r.describeFailure(err, now)
	}
	return now, r.conclude(err, now, willing)
}

// describeFailure calls err's methods. A typed nil's may panic, which is for whoever gets
// the error to find: the task has ended all the same, and must give up its slot.
func (r *runner) describeFailure(err error, now clock.Ticks) (described error) {
	described = err //nolint:wastedassign // returned if explain panics
	defer func() { _ = recover() }()
	described = r.explain(err)
	r.task.emitRun(r.workerID, described, now)
	return described
}

func (r *runner) conclude(err error, now clock.Ticks, willing bool) (more bool) {
	rt, t := r.rt, r.task
	if own := r.own.Load(); own != nil {
		defer own.cancel(errEnded)
	}
	if rt.endInLane(t, err, now) {
		rt.spareRunner(r)
		return false
	}
	rt.mu.Lock()
	defer rt.unlock()
	rt.end(t, err, now)
	if r.forget(); willing {
		rt.dispatch(now, r)
	} else {
		rt.dispatch(now, nil)
		rt.lease(nil)
	}
	if more = r.task != nil; !more {
		rt.spareRunner(r)
	}
	return more
}

// explain adds to a context's error the cause that it hides.
func (r *runner) explain(err error) error {
	if !isContextError(err) {
		return err
	}
	return withCause(err, context.Cause(r.Context()))
}
