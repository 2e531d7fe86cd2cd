package runtime

// A runner is its worker's sched.Task.

import (
	"context"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A taskContext is a task's own context, which most never ask for.
type taskContext struct {
	task   *Task
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// Context stores the context and then loads cancelled; Cancel does the reverse. So one of
// them cancels it, and neither needs the runtime's lock for that.
func (r *runner) Context() context.Context {
	if r.own.Load() == nil {
		own := &taskContext{task: r.task}
		own.ctx, own.cancel = context.WithCancelCause(r.task.ctx)
		if !r.own.CompareAndSwap(nil, own) {
			own.cancel(nil)
		} else if r.cancelled.Load() {
			own.cancel(r.task.cause)
		}
	}
	return r.own.Load().ctx
}

func (r *runner) Due(now clock.Ticks) bool {
	if r.bound() {
		return now >= r.sliceEnd
	}
	r.beats.Store(r.beats.Load() + 1)
	if r.stuck.Load() {
		r.rt.mu.Lock()
		r.rt.repay(r)
		r.rt.startMonitor()
		r.rt.mu.Unlock()
	}
	return now >= r.sliceEnd || r.recalled.Load()
}

// recall makes a holder yield at its next poll. The caller holds the runtime's lock.
func (r *runner) recall() {
	r.recalled.Store(true)
	r.nudge()
}

func (r *runner) nudge() {
	if w := r.worker.Load(); w != nil {
		synchronizer.Nudge(w)
	}
}

func (r *runner) Yield() {
	rt, t := r.rt, r.task
	if r.bound() {
		r.sliceEnd = r.breathe() + rt.sliceTicks
		return
	}
	r.setBetween(true)
	now := r.breathe()
	t.lock()
	keepTurn := rt.keepsTurn(t.group, now)
	r.leaveSlot(TaskQueued, now)
	rt.enqueue(t, spent)
	if q := &t.group.queues[spent]; q.Holds(&t.link) {
		if keepTurn {
			q.PushFront(&t.link)
		}
		rt.monitor.noteSliced(t)
	}
	rt.dispatch(now, nil)
	r.unlockAndPark(nil)
	r.resumed(clock.Now())
}

func (r *runner) leaveSlot(state TaskState, now clock.Ticks) {
	r.rt.release(r.task, state, now)
	r.displaced = false
	r.recalled.Store(false)
	r.rt.monitor.progress = true
}

func (r *runner) Release() {
	rt, t, now := r.rt, r.task, clock.Now()
	if rt.blockInLane(t, now) {
		return
	}
	rt.lock()
	defer rt.unlock()
	r.leaveSlot(TaskBlocked, now)
	rt.dispatch(now, nil)
	rt.lease(t)
}

func (r *runner) Acquire(abort <-chan struct{}) bool {
	rt, t, now := r.rt, r.task, clock.Now()
	if rt.resumeInLane(t, now) {
		r.resumed(now)
		return true
	}
	bound := r.bound()
	rt.mu.Lock()
	rt.claim(t)
	if r.abortable = abort != nil; r.abortable && t.withheld() { // it would keep a mutex for as long as it is suspended
		rt.mu.Unlock()
		return false
	}
	rt.account(t, TaskQueued, now)
	if bound && (t.withheld() || synchronizer.Pausing(rt.Synchronizer)) {
		rt.grantAndWake(t, now)
	} else {
		rt.enqueue(t, woken)
	}
	rt.dispatch(now, nil)
	granted, waited := r.unlockAndPark(abort)
	if !granted {
		return false
	}
	// Tasks that only ever wait hand the processors to each other without a break.
	if waited && rt.network.neglected(clock.Now(), rt.sliceTicks) {
		r.breathe()
	}
	r.resumed(clock.Now())
	return true
}

// unlockAndPark waits for the signal that the queued task is due, or for abort.
func (r *runner) unlockAndPark(abort <-chan struct{}) (granted, waited bool) {
	rt, t := r.rt, r.task
	if rt.unlockFor(r) {
		return true, false
	}
	for done := t.ctx.Done(); ; {
		select {
		case granted = <-r.signal:
			return granted, true
		case <-done:
			t.Cancel(endOf(t.ctx)) // which ends any suspension
			done = nil
		case <-abort:
			rt.mu.Lock()
			queued := t.state == TaskQueued
			if queued {
				rt.release(t, TaskBlocked, clock.Now())
			}
			rt.mu.Unlock()
			if queued {
				return false, true
			}
			abort = nil // the signal is on its way
		}
	}
}

func (r *runner) resumed(now clock.Ticks) {
	r.startSlice(now)
	r.emitQueue()
}

func (r *runner) startSlice(now clock.Ticks) {
	r.sliceStart, r.sliceEnd = now, now+r.rt.sliceTicks
	r.setBetween(false)
}

func (r *runner) Held(held bool) {
	rt, t := r.rt, r.task
	now := clock.Now()
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if rt.claim(t); !rt.holders.Holds(&t.link) { // displaced
		return
	}
	if held {
		rt.repay(r)
		rt.account(t, TaskPaused, now)
		return
	}
	r.sliceEnd += now - t.since // a pause is not the task's time
	rt.account(t, TaskRunning, now)
	r.silence = silence{}
	rt.startMonitor()
}
