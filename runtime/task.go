package runtime

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/safepoint"
)

// A TaskState is what a task is doing.
type TaskState uint8

// The states.
const (
	TaskQueued    TaskState = iota // waiting for a slot
	TaskRunning                    // holding one
	TaskBlocked                    // in Blocking, Sleep, Lock or a nested Run
	TaskPaused                     // held by a stop or a handshake
	TaskSuspended                  // it or its group is suspended, and it has stopped
	TaskDone
)

var taskStateNames = [...]string{"queued", "running", "blocked", "paused", "suspended", "done"}

func (s TaskState) String() string {
	if int(s) < len(taskStateNames) {
		return taskStateNames[s]
	}
	return "TaskState(" + strconv.Itoa(int(s)) + ")"
}

// A Task is one accepted function. It is never reused, so it stays valid after its
// end, and its methods are safe from any goroutine.
type Task struct {
	group    *Group
	name     string
	ctx      context.Context
	accepted clock.Ticks
	place    atomic.Int32 // see lane.go

	// Guarded by the lock of its place.
	state     TaskState // never TaskSuspended, which is a way of being queued
	class     class     // the queue that it is in, or was last taken from
	started   bool      // it has been given a slot
	suspended bool
	fn        func(*safepoint.Worker) error
	link      list.Link[Task]
	runner    *runner
	since     clock.Ticks // when spent was last brought up to date
	spent     [TaskPaused + 1]clock.Ticks
	err       error
	cause     error
	done      chan struct{} // made by the first Wait that has to
}

// lock takes the runtime's lock, and puts the task under it.
func (t *Task) lock() *Runtime {
	rt := t.group.rt
	rt.lock()
	rt.claim(t)
	return rt
}

// spend moves the task to state, and returns how long it was in the last.
func (t *Task) spend(state TaskState, now clock.Ticks) (elapsed clock.Ticks) {
	elapsed = max(now-t.since, 0) // now was read before the lock was taken
	t.spent[t.state] += elapsed
	t.state, t.since = state, t.since+elapsed
	return elapsed
}

// settle gives a task that is done its result, and wakes those who wait for it.
func (t *Task) settle(err error) {
	done := t.done
	t.err, t.fn, t.runner = err, nil, nil
	t.place.Store(ended)
	if done != nil {
		close(done)
	}
}

// Name returns the task's name, which is also its worker's.
func (t *Task) Name() string { return t.name }

// Group returns the task's group.
func (t *Task) Group() *Group { return t.group }

// Labels returns the pprof labels of the task's context: see [pprof.WithLabels].
func (t *Task) Labels() map[string]string {
	var labels map[string]string
	pprof.ForLabels(t.ctx, func(key, value string) bool {
		if !label.Own(key) {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[key] = value
		}
		return true
	})
	return labels
}

// State returns what the task is doing.
func (t *Task) State() TaskState {
	rt := t.lock()
	defer rt.unlock()
	if t.state == TaskQueued && t.withheld() {
		return TaskSuspended
	}
	return t.state
}

// withheld reports whether the task must not be given a slot. One that is cancelled
// may run, or it could never unwind.
func (t *Task) withheld() bool { return (t.suspended || t.group.suspended) && t.cause == nil }

// Times divides a task's life so far. Time suspended counts as queued.
type Times struct{ Run, Queued, Blocked, Paused time.Duration }

// Times returns where the task's time has gone.
func (t *Task) Times() Times {
	rt := t.lock()
	spent := t.spent
	if t.state != TaskDone {
		spent[t.state] += max(clock.Now()-t.since, 0)
	}
	rt.unlock()
	s := clock.Current()
	return Times{s.Duration(spent[TaskRunning]), s.Duration(spent[TaskQueued]), s.Duration(spent[TaskBlocked]), s.Duration(spent[TaskPaused])}
}

// Wait returns the task's error once it has ended: fn's own, a [*PanicError], or why
// it was never started. If ctx ends first, Wait returns ctx's error and the task goes on.
//
// A worker calls it inside Blocking.
func (t *Task) Wait(ctx context.Context) error {
	if t.place.Load() == ended {
		return t.err
	}
	rt := t.group.rt
	if err := synchronizer.Nested(rt.Synchronizer, ctx); err != nil {
		return err
	}
	t.lock()
	if t.place.Load() == ended {
		rt.unlock()
		return t.err
	}
	if t.done == nil {
		t.done = make(chan struct{})
	}
	done := t.done
	rt.unlock()
	// A queued task has no goroutine to notice that its context has ended.
	for taskDone := t.ctx.Done(); ; taskDone = nil {
		select {
		case <-done:
			return t.err
		case <-taskDone:
			t.Cancel(endOf(t.ctx))
		case <-ctx.Done():
			if t.place.Load() == ended {
				return t.err
			}
			return ctx.Err()
		}
	}
}

// Suspend keeps the task from running until Resume. If it is running it stops at its
// next safe point; Suspend does not wait for that. After Close it does nothing.
func (t *Task) Suspend() {
	rt := t.lock()
	defer rt.unlock()
	if rt.drained != nil || t.state == TaskDone || t.cause != nil {
		return
	}
	t.suspended = true
	if t.stopQueueingWithMutex(); t.state == TaskQueued {
		rt.enqueue(t, t.class)
	} else if rt.holders.Holds(&t.link) {
		t.runner.recall()
	}
}

// stopQueueingWithMutex makes a task that has just been suspended give up a mutex that it
// has won but not yet used.
func (t *Task) stopQueueingWithMutex() {
	if r := t.runner; r != nil && r.abortable && t.state == TaskQueued {
		t.group.rt.release(t, TaskBlocked, clock.Now())
		r.signal <- false
	}
}

// Resume undoes Suspend.
func (t *Task) Resume() {
	rt := t.lock()
	defer rt.unlock()
	t.resume()
	rt.dispatch(clock.Now(), nil)
}

func (t *Task) resume() {
	was := t.suspended
	if t.suspended = false; was && t.state == TaskQueued {
		t.group.rt.enqueue(t, t.class)
	}
}

// Cancel ends the task's context with cause, or else [context.Canceled]. A task that
// has not started never will. One that has must notice by itself, and runs to do so
// even if it is suspended. Cancel does not wait, and does nothing after the task's end.
func (t *Task) Cancel(cause error) {
	if cause == nil {
		cause = context.Canceled
	}
	failure := cause
	if !isContextError(cause) {
		failure = withCause(context.Canceled, cause)
	}
	rt := t.lock()
	if t.state == TaskDone || t.cause != nil {
		rt.unlock()
		return
	}
	withheld, now := t.withheld(), clock.Now()
	t.cause = cause
	if !t.started {
		r := t.runner
		rt.end(t, failure, now)
		if rt.unlock(); r != nil {
			r.signal <- false
		}
		t.emitRun(0, failure, now)
		return
	}
	if t.suspended = false; withheld && t.state == TaskQueued {
		rt.enqueue(t, woken)
		rt.dispatch(now, nil)
	}
	t.runner.cancelled.Store(true)
	own := t.runner.own.Load()
	rt.unlock()
	if own != nil {
		own.cancel(cause)
	}
}
