package safepoint

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/label"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// A Worker is a goroutine's promise to touch guarded state only while running, and
// to reach a safe point soon. One goroutine uses it at a time; only Name and State
// may be called by others.
//
// Get one from [Synchronizer.Run] or [Synchronizer.Register]; the methods of a zero Worker panic.
type Worker struct {
	// What changes at each entry is at the front, and what seldom does at the back, so
	// that neighbours in memory write to no cache line in common.
	word atomic.Uint32 // see state.go and protocol.go

	// Written only by the goroutine that uses the worker, but for stayCtx.
	depth     int32 // of Enter calls
	countdown int64 // to the next slow poll, in steps of pollStep
	critical  int32 // the depth of Critical calls
	ctx       context.Context
	stayCtx   atomic.Pointer[workerContext] // made by Context, and dropped on leaving
	task      sched.Task                    // nil unless the worker is a task's
	tag       label.Tag
	root      atomic.Pointer[stack.Stack] // where a registered worker last called enterSlowly
	waitStack atomic.Pointer[stack.Stack] // where the worker became safe, while it may be sampled
	pace      pace
	openWait  openWait

	s         *Synchronizer
	shard     *shard
	name      atomic.Pointer[string] // changes only while pooled
	transient bool                   // the worker belongs to a Run

	// Guarded by the shard's lock.
	link           list.Link[Worker]
	attempt        *attempt // the attempt that waits for the worker, or nil
	arrival        *arrival // the worker's entry in that attempt
	graces         []*graceWait
	visits         workerVisits
	sampleRequests []sampleRequest
}

// Name returns the name that the worker was registered or run with.
func (w *Worker) Name() string {
	w.mustNotBeZero()
	return *w.name.Load()
}

// id returns the worker_id of the worker's events.
func (w *Worker) id() uint64 { return uint64(w.tag.ID) }

// State returns what the worker is doing, in one load.
func (w *Worker) State() State {
	word := w.word.Load()
	if word == 0 {
		w.mustNotBeZero()
	}
	return stateOf(word)
}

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
		w.mustNotBeZero()
		return err
	}
	if !w.tag.Fits(ctx) {
		w.mustNotBeZero()
		w.tag.Fit(ctx)
	}
	w.tag.Wear()
	explore.Yield()
	if !w.word.CompareAndSwap(outside|permit, running|permit) {
		err := w.enterSlowly(ctx)
		if err != nil {
			return err
		}
	}
	w.depth, w.ctx = 1, ctx
	return nil
}

// enterSlowly is the part of Enter for a worker that has no permit, or has a request.
func (w *Worker) enterSlowly(ctx context.Context) error {
	if w.transient || !isAlive(w.word.Load()) {
		w.tag.Remove(ctx)
		w.misuse("Enter")
	}
	w.root.Store(stack.RootHere())
	err := w.s.nested(ctx)
	if err == nil {
		err = w.admitFromOutside(ctx, ctx)
	}
	if err != nil {
		w.tag.Remove(ctx)
	}
	return err
}

// admitFromOutside is admit for a worker that may be fresh. If it is held, it shows as waiting.
func (w *Worker) admitFromOutside(ctx, limit context.Context) error {
	if word := w.word.Load(); word&phaseMask == fresh && (word&wantVisit != 0 || w.s.gate.Load() != nil) {
		w.arrive(outside)
	}
	return w.admit(ctx, limit)
}

// Leave undoes an Enter. The outermost is a safe point, and never waits.
func (w *Worker) Leave() { w.leave(outside) }

// leave is Leave, or with the phase pooled the end of a Run.
func (w *Worker) leave(phase uint32) {
	if phase == outside && (w.depth != 1 || w.critical != 0 || w.transient || !isRunning(w.word.Load())) {
		w.leaveNested()
		return
	}
	if w.tag.Worn() || w.tag.WornAmongOthers() {
		w.tag.Remove(w.ctx)
	}
	if c := w.stayCtx.Load(); c != nil {
		c.ended.Store(true)
		w.stayCtx.Store(nil)
	}
	w.depth, w.ctx, w.task = 0, nil, nil
	explore.Yield()
	if !w.word.CompareAndSwap(running|permit, phase|permit) {
		w.arrive(phase)
	}
}

// leaveNested is a Leave that is not the outermost, or is misuse.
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
	w.mustNotBeZero()
	if w.transient {
		panic(fmt.Sprintf("safepoint: Close on worker %q, which ends with its Run", w.Name()))
	}
	if w.depth != 0 {
		w.mustBeRunning("Close")
		if w.critical != 0 {
			panic(fmt.Sprintf("safepoint: Close inside Critical, on worker %q", w.Name()))
		}
		w.depth = 1
		w.Leave()
	}
	w.arrive(closed)
}

// Critical calls fn with no safe points: inside it Poll does nothing, and Blocking,
// Sleep and Lock wait as a running worker. Use it to call code that polls while
// guarded state is inconsistent. Operations wait for fn, so keep it short.
func (w *Worker) Critical(fn func()) {
	w.mustBeRunning("Critical")
	w.critical++
	defer func() { w.critical-- }()
	fn()
}

// mustNotBeZero is called on the slow paths. A zero Worker has no permit, no countdown and no
// fitted tag, so it takes one in every method, and the fast paths need no test of their own.
func (w *Worker) mustNotBeZero() {
	if w.s == nil {
		panic("safepoint: use of a zero Worker: call safepoint.New, and get a worker from its Run or Register")
	}
}

func (w *Worker) mustBeRunning(method string) {
	if w.word.Load()&(phaseMask|permit) != running|permit {
		w.mustBeRunningSlowly(method)
	}
}

func (w *Worker) mustBeRunningSlowly(method string) {
	w.mustNotBeZero()
	if !isRunning(w.word.Load()) {
		w.misuse(method)
	}
}

// misuse panics because method was called in the wrong phase.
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
