package runtime

// Slices and waits. Package safepoint calls the exported methods in this file, which are
// those of sched.Task, on the task's goroutine and with no lock.

import "github.com/fermata-go/fermata/internal/sys/clock"

func (r *runner) Due(now clock.Ticks) bool {
	r.polled.Store(true)
	if r.stuck.Load() {
		r.rt.mu.Lock()
		// A task that is back from an undeclared wait has not used its slice. That wait is often for a mutex, and
		// to slice the task out now, as it owns that, would stall the next waiter in turn, and so on for good.
		if r.silence.waiting {
			r.sliceEnd, r.silence = now+r.rt.sliceTicks, silence{}
		}
		r.rt.repay(r)
		r.rt.startMonitor()
		r.rt.dispatch(now, nil)
		r.rt.unlock()
	}
	return now >= r.sliceEnd || r.mustYield.Load()
}

// endSliceEarly makes a running task yield at its next poll. It needs rt.mu.
func (r *runner) endSliceEarly() {
	r.mustYield.Store(true)
	r.requestClockRead()
}

// requestClockRead makes the task's next poll call Due.
func (r *runner) requestClockRead() {
	if w := r.worker.Load(); w != nil {
		synchronizer.RequestDue(w)
	}
}

func (r *runner) Yield() {
	rt, t := r.rt, r.task
	r.inTask.Store(false)
	now := r.yieldToHost()
	rt.mu.Lock()
	rt.release(t, TaskQueued, now)
	rt.startOrEnqueue(t, sliced, now)
	if t.state == TaskQueued {
		rt.noteSlicedOut(r)
	}
	r.dispatchAndWait(now, nil)
	r.beginSlice(clock.Now())
	r.emitQueue()
}

func (r *runner) Release() {
	rt, now := r.rt, clock.Now()
	rt.mu.Lock()
	defer rt.unlock()
	rt.release(r.task, TaskBlocked, now)
	rt.dispatch(now, nil)
}

func (r *runner) Acquire(abort <-chan struct{}) bool {
	rt, t, now := r.rt, r.task, clock.Now()
	rt.mu.Lock()
	rt.account(t, TaskQueued, now)
	r.ownsMutex = abort != nil
	rt.startOrEnqueue(t, woken, now)
	if t.isSuspended() {
		t.giveUpMutex()
	}
	runs, waited := r.dispatchAndWait(now, abort)
	if !runs {
		return false
	}
	// Tasks that only ever wait would hand the processors to each other without a break.
	now = clock.Now()
	if waited && now-clock.Ticks(rt.netpoller.yieldedAt.Load()) >= rt.sliceTicks {
		now = r.yieldToHost()
	}
	r.beginSlice(now)
	r.emitQueue()
	return true
}

// dispatchAndWait waits until the runner's task runs, or has left the queue without running.
// It needs rt.mu, and releases it.
func (r *runner) dispatchAndWait(now clock.Ticks, abort <-chan struct{}) (runs, waited bool) {
	rt, t := r.rt, r.task
	rt.dispatch(now, nil)
	woken := rt.unlockAs(r)
	if woken {
		return r.runs, false
	}
	for done := t.ctx.Done(); ; {
		select {
		case <-r.wake:
			return r.runs, true
		case <-done:
			done = nil
			t.Cancel(endOf(t.ctx)) // which ends any suspension
		case <-abort:
			abort = nil
			rt.mu.Lock()
			t.giveUpMutex()
			rt.unlock()
		}
	}
}

// giveUpMutex takes a task out of the queue if it waits there with a mutex that Lock has
// just won, which a suspension or an operation must not keep from others. Lock then unlocks
// the mutex, and queues again without it. It needs rt.mu.
func (t *Task) giveUpMutex() {
	if r := t.runner; t.state == TaskQueued && r != nil && r.ownsMutex {
		r.rt.release(t, TaskBlocked, clock.Now())
		r.rt.wakeLater(r, false)
	}
}

func (r *runner) beginSlice(now clock.Ticks) {
	r.sliceStart, r.sliceEnd = now, now+r.rt.sliceTicks
	r.inTask.Store(true)
}

func (r *runner) Held(held bool) {
	rt, t, now := r.rt, r.task, clock.Now()
	rt.mu.Lock()
	defer rt.unlock()
	if held {
		rt.repay(r)
		rt.account(t, TaskPaused, now)
	} else {
		r.sliceEnd += now - t.since // a pause is not the task's time
		r.silence = silence{}
		rt.account(t, TaskRunning, now)
	}
	rt.startMonitor()
	rt.dispatch(now, nil)
}
