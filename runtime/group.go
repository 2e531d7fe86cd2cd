package runtime

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/text"
	"github.com/fermata-go/fermata/safepoint"
)

// A Group is a set of tasks that compete for slots as one, such as a tenant's.
// It needs no closing: the runtime knows of it only while it has tasks.
type Group struct {
	rt   *Runtime
	name string
	groupConfig
	unrestricted atomic.Bool // its tasks may be in lanes; written under the runtime's lock

	// Guarded by the runtime's lock.
	link      list.Link[Group]
	live      int
	holding   int   // slots, stuck holders' too
	accepted  int64 // tasks, ever
	retired   int64 // of those accepted, the ones that have started or ended
	suspended bool
	competing int   // its part of the runtime's weight
	waryUntil int64 // a tick of the monitor
	nextTurn  clock.Ticks
	cause     error
	heapIndex int     // -1 unless it is in the runtime's ready heap
	vtime     float64 // slot time used, over weight
	queues    [classes]queue
	floor     float64 // the virtual time of the queues being served
}

// NewGroup returns a group. Names need not be unique.
func (rt *Runtime) NewGroup(name string, options ...GroupOption) *Group {
	g := &Group{rt: rt, name: text.Copy(name), groupConfig: groupConfig{1, math.MaxInt, defaultQueueLimit}, heapIndex: -1}
	g.link.Item = g
	for _, option := range options {
		option(&g.groupConfig)
	}
	g.noteRestrictions()
	return g
}

// noteRestrictions is followed by claimAll if one has been added.
func (g *Group) noteRestrictions() {
	g.unrestricted.Store(g.slotLimit == math.MaxInt && !g.suspended && g.cause == nil)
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
	t, err := g.newTask(ctx, name, fn)
	if err != nil {
		return nil, err
	}
	rt := g.rt
	rt.lock()
	err = rt.accept(t, unstarted)
	rt.dispatch(t.accepted, nil)
	rt.unlock()
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Run is Go and Wait on the caller's goroutine, to which a panic unwinds. It queues
// ahead of tasks that Go has yet to start.
//
// With the Context of a running task, Run takes that task's slot and gives it back. It is
// then neither sliced out nor suspended; call it inside Blocking if it may take long.
func (g *Group) Run(ctx context.Context, name string, fn func(*safepoint.Worker) error) error {
	rt := g.rt
	if err := synchronizer.Nested(rt.Synchronizer, ctx); err != nil {
		return err
	}
	t, err := g.newTask(ctx, name, fn)
	if err != nil {
		return err
	}
	parent := rt.parentOf(ctx)
	if parent == nil {
		if r := rt.startInLane(t); r != nil {
			return r.runBorrowed()
		}
	}
	rt.lock()
	if err := rt.accept(t, woken); err != nil {
		rt.unlock()
		return err
	}
	r := rt.takeRunner(t)
	if r.borrowed = true; parent != nil {
		rt.adopt(parent, t)
	}
	rt.dispatch(t.accepted, nil)
	if granted, _ := r.unlockAndPark(nil); !granted {
		rt.spareRunner(r)
		return t.err
	}
	return r.runBorrowed()
}

func (g *Group) newTask(ctx context.Context, name string, fn func(*safepoint.Worker) error) (*Task, error) {
	if fn == nil {
		panic(fmt.Sprintf("runtime: task %q has a nil function", name))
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
	rt := g.rt
	rt.lock()
	defer rt.unlock()
	if rt.drained != nil {
		return
	}
	g.suspended = true
	g.noteRestrictions()
	rt.claimAll()
	rt.review(g)
	for t := range rt.holders.All() {
		if t.group == g {
			t.runner.recall()
		}
	}
	for c := range unwinding {
		for t := range g.queues[c].All() {
			if t.cause != nil {
				rt.enqueue(t, unwinding)
			} else {
				t.stopQueueingWithMutex()
			}
		}
	}
}

// Resume undoes Suspend. Tasks that were suspended one by one stay so.
func (g *Group) Resume() {
	rt := g.rt
	rt.lock()
	defer rt.unlock()
	g.suspended = false
	g.noteRestrictions()
	rt.review(g)
	rt.dispatch(clock.Now(), nil)
}

// Cancel cancels each of the group's tasks, and makes it refuse new ones for good,
// with cause or else [context.Canceled].
func (g *Group) Cancel(cause error) {
	if cause == nil {
		cause = context.Canceled
	}
	rt := g.rt
	rt.lock()
	if g.cause == nil {
		g.cause = cause
		g.noteRestrictions()
		rt.claimAll()
	}
	cause = g.cause
	tasks := g.appendQueued(slices.DeleteFunc(rt.appendUnqueued(nil), func(t *Task) bool { return t.group != g }))
	rt.unlock()
	cancelAll(tasks, cause)
}
