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
	TaskRunning                    // has one, or is a child that needs none
	TaskBlocked                    // in Blocking, Sleep or Lock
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

// A Task is one accepted function, as Go or Tasks returns it. It is never reused, so it
// stays valid after its end, and its methods are safe from any goroutine.
type Task struct {
	group    *Group
	parent   *Task // see children.go
	name     string
	ctx      context.Context
	accepted clock.Ticks
	ended    atomic.Bool // err is final

	// Guarded by rt.mu.
	state     TaskState // never TaskSuspended, which is a way of being queued
	class     class     // the queue that it is in, or was last taken from
	permit    permit
	started   bool
	suspended bool
	fn        func(*safepoint.Worker) error
	link      list.Link[Task]
	runner    *runner
	since     clock.Ticks // when times was last brought up to date
	times     [TaskPaused + 1]clock.Ticks
	err       error
	cause     error         // of its cancellation
	done      chan struct{} // made by the first Wait that has to wait
}

func (t *Task) runtime() *Runtime {
	if t.group == nil {
		panic(prefix + "a zero Task cannot be used: call Runtime.Go or Group.Go")
	}
	return t.group.rt
}

// lock takes rt.mu.
func (t *Task) lock() *Runtime {
	rt := t.runtime()
	rt.mu.Lock()
	return rt
}

// Name returns the task's name, which is also its worker's.
func (t *Task) Name() string { return t.name }

// Group returns the task's group.
func (t *Task) Group() *Group { return t.group }

// Labels returns the pprof labels of the task's context: see [pprof.WithLabels].
func (t *Task) Labels() map[string]string {
	if t.ctx == nil {
		return nil
	}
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
	if t.state == TaskQueued && t.isSuspended() {
		return TaskSuspended
	}
	return t.state
}

// isSuspended reports whether the task or its group is suspended. A cancelled task never
// is, or it could not unwind. It needs rt.mu.
func (t *Task) isSuspended() bool { return (t.suspended || t.group.suspended) && t.cause == nil }

// Times divides a task's life so far. Time suspended counts as queued.
type Times struct{ Run, Queued, Blocked, Paused time.Duration }

// Times returns where the task's time has gone.
func (t *Task) Times() Times {
	rt := t.lock()
	spent := t.times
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
	rt := t.runtime()
	if t.ended.Load() {
		return t.err
	}
	if err := synchronizer.Nested(rt.Synchronizer, ctx); err != nil {
		return err
	}
	rt.mu.Lock()
	if t.ended.Load() {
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
			if t.ended.Load() {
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
	t.giveUpMutex()
	if t.state == TaskQueued {
		rt.enqueue(t, t.class)
		rt.dispatch(clock.Now(), nil)
	} else if t.permit != noPermit {
		t.runner.endSliceEarly()
	}
}

// Resume undoes Suspend.
func (t *Task) Resume() {
	rt := t.lock()
	defer rt.unlock()
	t.resume()
	rt.dispatch(clock.Now(), nil)
}

// resume needs rt.mu. The caller dispatches.
func (t *Task) resume() {
	requeue := t.suspended && t.state == TaskQueued
	t.suspended = false
	if requeue {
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
	wasSuspended, now := t.isSuspended(), clock.Now()
	t.cause, t.suspended = cause, false
	if !t.started {
		if t.runner != nil {
			rt.wakeLater(t.runner, false)
		}
		rt.end(t, failure, now)
		rt.unlock()
		t.emitRun(0, failure, now)
		return
	}
	if wasSuspended && t.state == TaskQueued {
		rt.enqueue(t, woken)
		rt.dispatch(now, nil)
	}
	t.runner.cancelled.Store(true)
	c := t.runner.context.Load()
	rt.unlock()
	if c != nil {
		c.cancel(cause)
	}
}
