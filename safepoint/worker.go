package safepoint

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/percpu"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Worker is a goroutine's promise to touch guarded state only while running, and
// to reach a safe point soon. One goroutine uses it at a time; only Name and State
// may be called by others.
type Worker struct {
	// What changes at each entry is at the front, and what seldom does at the back, so
	// that neighbours in memory write to no cache line in common.
	word atomic.Uint32 // see state.go and protocol.go

	// The owner's.
	depth     int32 // of Enter calls
	fuel      int64 // what is left until the next look at the clock
	critical  int32 // of Critical calls
	ctx       context.Context
	lent      atomic.Pointer[workerContext] // made by Context, for this stay inside
	task      sched.Task                    // nil unless it is a task
	tag       label.Tag
	root      atomic.Pointer[stack.Stack] // where a registered worker last entered slowly
	waitStack atomic.Pointer[stack.Stack] // where it became safe, while it may be sampled
	pace      pace

	s         *Synchronizer
	shard     *shard
	name      string // changes only while pooled
	transient bool   // it belongs to a Run

	// Guarded by the shard's lock.
	link      list.Link[Worker]
	owes      *debt   // to an attempt
	graces    []*debt // to grace periods
	visits    visits
	questions []question
}

// Name returns the name that the worker was registered or run with.
func (w *Worker) Name() string {
	if !w.transient {
		return w.name
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	name, _ := w.readName()
	return name
}

// readName reports false between two Runs. The caller holds the shard's lock.
func (w *Worker) readName() (name string, ok bool) {
	if !w.transient {
		return w.name, true
	}
	if !w.flagIf(func(word uint32) bool { return word&phaseMask != pooled }, reading) {
		return "", false
	}
	defer w.word.And(^reading)
	return w.name, true
}

// State returns what the worker is doing, in one load.
func (w *Worker) State() State { return State(w.word.Load()>>stateShift ^ 1) }

// Enter moves the worker inside, where it may touch guarded state. It waits while
// an operation holds the worker, and fails if ctx ends first or already has. A
// nested Enter never waits or fails, and its ctx is not used.
//
// Each Enter that returns nil needs a Leave, on the same goroutine.
func (w *Worker) Enter(ctx context.Context) error {
	if w.depth != 0 {
		w.mustBeRunning("Enter")
		w.depth++
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if !w.tag.Fits(ctx) {
		w.tag.Fit(ctx)
	}
	w.tag.Wear()
	explore.Yield()
	if !w.word.CompareAndSwap(outside|permit, running|permit) {
		if err := w.enterSlowly(ctx); err != nil {
			return err
		}
	}
	w.depth, w.ctx = 1, ctx
	return nil
}

func (w *Worker) enterSlowly(ctx context.Context) error {
	if w.transient || !isAlive(w.word.Load()) {
		w.tag.Remove(ctx)
		w.misuse("Enter")
	}
	w.catchUp()
	w.root.Store(stack.RootHere())
	err := w.s.nested(ctx)
	if err == nil {
		w.leaveFresh()
		err = w.admit(ctx, ctx)
	}
	if err != nil {
		w.tag.Remove(ctx)
	}
	return err
}

// leaveFresh makes a new worker show as waiting if it is about to be held.
func (w *Worker) leaveFresh() {
	if word := w.word.Load(); word&phaseMask == fresh && (word&wantVisit != 0 || w.s.gate.Load() != nil) {
		w.arrive(outside)
	}
}

// Leave undoes an Enter. The outermost is a safe point, and never waits.
func (w *Worker) Leave() { w.leave(outside) }

// leave is Leave, or with the phase pooled the end of a Run. They are one function,
// because each further call would add a tenth to their cost.
func (w *Worker) leave(phase uint32) {
	if phase == outside && (w.depth != 1 || w.critical != 0 || w.transient || w.word.Load()&phaseMask != running) {
		w.leaveNested()
		return
	}
	if w.tag.Worn() || w.tag.WornAmongOthers() {
		w.tag.Remove(w.ctx)
	}
	if c := w.lent.Load(); c != nil {
		c.ended.Store(true)
		w.lent.Store(nil)
	}
	if w.depth, w.ctx = 0, nil; w.task != nil {
		w.task = nil
	}
	explore.Yield()
	if phase == outside && w.word.Load() == running|permit {
		explore.Yield()
		if percpu.FillTopByte(&w.word, outside) == byte(permit) { // which can miss a request: see sweep.go
			return
		}
	} else if w.word.CompareAndSwap(running|permit, phase|permit) {
		return
	}
	w.arrive(phase)
}

func (w *Worker) leaveNested() {
	if w.depth == 0 || w.depth == 1 && w.transient {
		panic(fmt.Sprintf("safepoint: Leave without a matching Enter, on worker %q", w.Name()))
	}
	w.mustBeRunning("Leave")
	if w.depth == 1 {
		panic(fmt.Sprintf("safepoint: the outermost Leave inside Critical, on worker %q", w.Name()))
	}
	w.depth--
}

// Close ends a registered worker, leaving first if it is inside. It never waits,
// and may be called more than once.
func (w *Worker) Close() {
	if w.transient {
		panic(fmt.Sprintf("safepoint: Close on worker %q, which ends with its Run", w.Name()))
	}
	if w.depth != 0 {
		w.mustBeRunning("Close")
		if w.critical != 0 {
			panic(fmt.Sprintf("safepoint: Close inside Critical, on worker %q", w.name))
		}
		w.depth = 1
		w.Leave()
	}
	w.catchUp() // or this stack would answer for a stay that has ended
	w.arrive(closed)
}

func (w *Worker) mustBeRunning(method string) {
	if w.word.Load()&phaseMask != running {
		w.misuse(method)
	}
}

func (w *Worker) misuse(method string) {
	var why string
	switch word := w.word.Load(); {
	case isInside(word):
		why = "is safe: it is in Blocking, or another goroutine is using it"
	case isAlive(word):
		why = "is outside: call Enter first"
	case w.transient:
		why = "ended with its Run"
	default:
		why = "is closed"
	}
	panic(fmt.Sprintf("safepoint: %s on worker %q, which %s", method, w.Name(), why))
}
