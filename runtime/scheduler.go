package runtime

// The scheduler
//
// Every task takes one path. It is accepted into a queue of its group. dispatch gives
// each free slot to the task that shares.go picks, and the task's goroutine is started
// or woken. When the task waits, uses up its slice or ends, release takes the slot
// back, and dispatch gives it to the next. Only a child of a running task skips the
// queue (children.go). One lock, rt.mu, guards all of it, because shares by weight need
// one view of all groups.
//
// Invariants, and what breaks without each. With the build tag "invariants", unlock
// checks the first four.
//
//  1. A task that has not ended is on exactly one of rt.running, rt.inactive and its
//     group's queues. Otherwise it would be lost, or run twice.
//  2. A group is in the ready heap exactly when one of its tasks could take a slot, so
//     updateReady follows each change to a group. Otherwise dispatch would miss a task.
//  3. When the lock is free, no group is ready while slot users are fewer than slots
//     plus loans. Otherwise a task would wait beside an idle slot.
//  4. The monitor runs while any running task has no loan. Otherwise a task that
//     stopped polling would never be noticed.
//  5. A runner is woken once for each time that it queues. Otherwise a send could
//     block, or a task run out of turn.
//  6. Only a task's own goroutine gives up its slot, and only while its worker is safe.
//     Otherwise a stop could wait for a task that itself waits for a slot.
//
// No foreign code runs under the lock, and goroutines are woken after it. Every function
// in this file needs rt.mu.

import (
	"fmt"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// accept counts a new task, or returns why not. The caller then queues or starts it.
func (rt *Runtime) accept(t *Task) error {
	g := t.group
	switch {
	case rt.drained != nil:
		return ErrClosed
	case g.cause != nil:
		return g.cause
	case g.unstarted >= g.queueLimit:
		return fmt.Errorf("%w: group %q has %d tasks waiting to start", ErrOverloaded, g.name, g.queueLimit)
	}
	rt.live++
	g.live++
	g.unstarted++
	if g.live == 1 {
		rt.groups.PushBack(&g.link)
	}
	return nil
}

// enqueue puts a task that is not running where it waits for a slot.
func (rt *Runtime) enqueue(t *Task, c class) {
	g := t.group
	if g.suspended && t.cause != nil {
		c = unwinding
	}
	t.class = c
	if t.suspended {
		rt.inactive.PushBack(&t.link)
	} else {
		rt.pushQueue(t)
	}
	if t.parent != nil {
		rt.waitingChildren.PushBack(&t.runner.childLink)
	}
	rt.updateReady(g)
	rt.startMonitor()
}

// startOrEnqueue is enqueue for a task whose own goroutine is asking, and which may be a child.
func (rt *Runtime) startOrEnqueue(t *Task, c class, now clock.Ticks) {
	if p := rt.childPermit(t); p != noPermit {
		t.class = c
		rt.startAndWake(t, p, now)
	} else {
		rt.enqueue(t, c)
	}
}

// dispatch restores invariant 3. If idle is not nil it is the caller's own runner, which
// has no task, and takes the first that has no runner.
func (rt *Runtime) dispatch(now clock.Ticks, idle *runner) {
	for len(rt.shares.ready) > 0 && rt.slotUsers < rt.slots+rt.loans {
		t := rt.shares.pick()
		if t.runner == nil && idle != nil {
			idle.attach(t)
			idle = nil
			rt.start(t, ownSlot, now)
		} else {
			rt.startAndWake(t, ownSlot, now)
		}
	}
}

func (rt *Runtime) startAndWake(t *Task, p permit, now clock.Ticks) {
	if t.runner == nil {
		rt.newRunner(t).needsGoroutine = true
	}
	rt.start(t, p, now)
	rt.wakeLater(t.runner, true)
}

// A permit is the right by which a task runs.
type permit uint8

const (
	noPermit     permit = iota // it is not running
	parentsGroup               // it is a child, and an ancestor in its group runs
	otherGroup                 // it is a child, and only ancestors in other groups run
	ownSlot
)

// counts reports whether the task counts toward its group's slot limit and share.
func (p permit) counts() bool { return p == ownSlot || p == otherGroup }

// start makes a queued task a running one.
func (rt *Runtime) start(t *Task, p permit, now clock.Ticks) {
	g, r := t.group, t.runner
	if !t.started {
		t.started = true
		g.unstarted--
	}
	r.queuedAt, r.silence, r.ownsMutex, r.rescued = t.since, silence{}, false, false
	r.inTask.Store(false)
	r.slicedLink.Remove()
	r.childLink.Remove()
	rt.account(t, TaskRunning, now)
	rt.running.PushBack(&t.link)
	t.permit = p
	if p == ownSlot {
		rt.slotUsers++
		g.served = true
	}
	if p.counts() {
		g.active++
	}
	rt.updateReady(g)
	rt.startMonitor()
}

// release moves a running or queued task to state, and takes its slot if it has one.
// Unless state is TaskBlocked, the task is left on no list. The caller dispatches.
func (rt *Runtime) release(t *Task, state TaskState, now clock.Ticks) {
	rt.account(t, state, now)
	if t.permit == ownSlot {
		rt.slotUsers--
		rt.repay(t.runner)
		rt.monitor.progress = true
	}
	if t.permit.counts() {
		t.group.active--
	}
	t.permit = noPermit
	if r := t.runner; r != nil {
		r.childLink.Remove()
		r.mustYield.Store(false)
	}
	t.link.Remove()
	if state == TaskBlocked {
		rt.inactive.PushBack(&t.link)
	}
	if state == TaskBlocked && t.parent != nil {
		rt.waitingChildren.PushBack(&t.runner.childLink)
	}
	rt.updateReady(t.group)
}

// end gives a task its result, and wakes those who wait for it. The caller dispatches.
func (rt *Runtime) end(t *Task, err error, now clock.Ticks) {
	g := t.group
	rt.release(t, TaskDone, now)
	if !t.started {
		g.unstarted--
	}
	rt.live--
	g.live--
	if g.live == 0 {
		g.link.Remove()
	}
	t.err, t.fn, t.runner = err, nil, nil
	t.ended.Store(true)
	if t.done != nil {
		close(t.done)
	}
	rt.finishClose()
}

// wakeLater has unlock tell a queued runner that its task runs, or that it has left the queue without running.
func (rt *Runtime) wakeLater(r *runner, runs bool) {
	r.runs, r.nextToWake = runs, rt.toWake
	rt.toWake = r
}

// unlock releases rt.mu, and then wakes the runners that were given to wakeLater.
func (rt *Runtime) unlock() { rt.unlockAs(nil) }

// unlockAs is unlock on self's goroutine. It reports whether self was to be woken, and sends it nothing.
func (rt *Runtime) unlockAs(self *runner) (woken bool) {
	rt.checkInvariants()
	next := rt.toWake
	rt.toWake = nil
	rt.mu.Unlock()
	for next != nil {
		r := next
		next, r.nextToWake = r.nextToWake, nil
		switch {
		case r == self:
			woken = true
		case r.needsGoroutine:
			r.needsGoroutine = false
			go r.serve()
		default:
			r.wake <- struct{}{}
		}
	}
	return woken
}
