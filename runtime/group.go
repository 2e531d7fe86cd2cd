package runtime

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/safepoint"
)

// A Group is a set of tasks that compete for slots as one, such as a tenant's.
// Make one with [Runtime.NewGroup]. It needs no closing: the runtime knows of it
// only while it has tasks.
type Group struct {
	rt   *Runtime
	name string
	groupConfig

	// Guarded by rt.mu.
	link      list.Link[Group]
	live      int // tasks that have not ended
	unstarted int // tasks that count toward queueLimit
	active    int // tasks that count toward slotLimit, stuck ones too
	suspended bool
	cause     error
	groupShare
}

// NewGroup returns a group. Names need not be unique.
func (rt *Runtime) NewGroup(name string, options ...GroupOption) *Group {
	rt.mustBeMade()
	g := &Group{rt: rt, name: text.Copy(name), groupConfig: groupConfig{1, math.MaxInt, defaultQueueLimit}}
	g.link.Item, g.heapIndex = g, -1
	for _, option := range options {
		option(&g.groupConfig)
	}
	return g
}

func (g *Group) runtime() *Runtime {
	if g.rt == nil {
		panic(prefix + "a zero Group cannot be used: call Runtime.NewGroup")
	}
	return g.rt
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Go queues fn as a task and returns without waiting. If it returns an error, the task
// was not accepted. Otherwise fn is called once, unless the task is cancelled or ctx
// ends before it starts.
//
// The worker's Context ends when ctx does, when the task is cancelled, and when fn
// returns. The pprof labels in ctx are the task's labels.
func (g *Group) Go(ctx context.Context, name string, fn func(*safepoint.Worker) error) (*Task, error) {
	rt := g.runtime()
	t, err := g.newTask(ctx, name, fn)
	if err != nil {
		return nil, err
	}
	rt.mu.Lock()
	defer rt.unlock()
	err = rt.accept(t)
	if err != nil {
		return nil, err
	}
	rt.enqueue(t, unstarted)
	rt.dispatch(t.accepted, nil)
	return t, nil
}

// Run is Go and Wait on the caller's goroutine, to which a panic unwinds. It queues
// ahead of tasks that Go has yet to start.
//
// With a task's Context, Run makes a child of that task. While the parent runs, the child
// takes no slot and is not sliced out. Wait inside Blocking for children that are many or
// long, and they are scheduled like any other task.
func (g *Group) Run(ctx context.Context, name string, fn func(*safepoint.Worker) error) error {
	rt := g.runtime()
	if err := synchronizer.Nested(rt.Synchronizer, ctx); err != nil {
		return err
	}
	t, err := g.newTask(ctx, name, fn)
	if err != nil {
		return err
	}
	t.parent, _ = ctx.Value(parentKey{rt}).(*Task)
	rt.mu.Lock()
	err = rt.accept(t)
	if err != nil {
		rt.unlock()
		return err
	}
	r := rt.newRunner(t)
	rt.startOrEnqueue(t, woken, t.accepted)
	runs, _ := r.dispatchAndWait(t.accepted, nil)
	if !runs {
		return t.err
	}
	return r.runOnCaller()
}

func (g *Group) newTask(ctx context.Context, name string, fn func(*safepoint.Worker) error) (*Task, error) {
	if fn == nil {
		panic(fmt.Sprintf(prefix+"task %q has a nil function", name))
	}
	if err := endOf(ctx); err != nil {
		return nil, err
	}
	now := clock.Now()
	t := &Task{group: g, name: text.Copy(name), ctx: ctx, fn: fn, accepted: now, since: now}
	t.link.Item = t
	return t, nil
}

// Suspend keeps the group's tasks from running until Resume, new ones too. Those that
// are running stop at their next safe point; Suspend does not wait for that.
// After Close it does nothing.
func (g *Group) Suspend() {
	rt := g.runtime()
	rt.mu.Lock()
	defer rt.unlock()
	if rt.drained != nil {
		return
	}
	g.suspended = true
	rt.updateReady(g)
	for t := range rt.running.All() {
		if t.group == g {
			t.runner.endSliceEarly()
		}
	}
	for c := range unwinding {
		for t := range g.queues[c].All() {
			if t.cause != nil {
				rt.enqueue(t, unwinding)
			} else {
				t.giveUpMutex()
			}
		}
	}
}

// Resume undoes Suspend. Tasks that were suspended one by one stay so.
func (g *Group) Resume() {
	rt := g.runtime()
	rt.mu.Lock()
	defer rt.unlock()
	g.suspended = false
	rt.updateReady(g)
	rt.dispatch(clock.Now(), nil)
}

// Cancel cancels each of the group's tasks, and makes it refuse new ones for good,
// with cause or else [context.Canceled].
func (g *Group) Cancel(cause error) {
	if cause == nil {
		cause = context.Canceled
	}
	rt := g.runtime()
	rt.mu.Lock()
	if g.cause == nil {
		g.cause = cause
	}
	cause = g.cause
	tasks := g.appendQueued(slices.DeleteFunc(rt.appendUnqueued(nil), func(t *Task) bool { return t.group != g }))
	rt.unlock()
	cancelAll(tasks, cause)
}

// appendQueued needs rt.mu.
func (g *Group) appendQueued(tasks []*Task) []*Task {
	for c := range classes {
		tasks = slices.AppendSeq(tasks, g.queues[c].All())
	}
	return tasks
}
