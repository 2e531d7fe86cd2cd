// Package sched joins package safepoint to the scheduler in package runtime,
// without either showing the other's needs in its public API.
package sched

import (
	"context"

	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A Task is the scheduler's side of a worker that runs only with a run slot.
// Its methods are called by the worker's goroutine, with no lock.
type Task interface {
	// Context returns the task's context. Any goroutine may call it.
	Context() context.Context
	// Due reports whether the running worker should call Yield.
	Due(now clock.Ticks) bool
	// Yield ends the slice of a safe worker, and returns once it may run again.
	Yield()
	// Release gives up the slot of a safe worker that is about to wait.
	Release()
	// Acquire waits for a slot, or returns false without one once abort is closed.
	Acquire(abort <-chan struct{}) bool
	// Held says that an operation now holds the worker, or no longer does.
	Held(bool)
}

// A Pause is one attempt of a stop, as the workers that it held saw it.
type Pause struct {
	SafepointID          uint64
	Operation, Straggler string
	Start, End           clock.Ticks
}

// API is the synchronizer's side. S and W are its Synchronizer and Worker, which
// this package cannot name without an import cycle.
type API[S, W any] struct {
	// Run is Synchronizer.Run for a worker with a task, which may run. A
	// detached worker has a goroutine of its own, so it waits out an operation
	// whose context it has, where Run would fail.
	Run func(s *S, ctx context.Context, name string, task Task, detached bool, fn func(*W) error) error
	// RequestDue makes w's next poll ask its task whether it is due.
	RequestDue func(w *W)
	// ID returns the worker_id of w's events.
	ID func(w *W) uint64
	// Pausing reports whether a stop is holding workers.
	Pausing func(s *S) bool
	// Stopping reports whether a stop is in progress, between its attempts too.
	Stopping func(s *S) bool
	// LastPause describes the latest attempt that has released its workers, or returns nil.
	LastPause func(s *S) *Pause
	// Nested returns ErrNested if ctx is that of an operation in progress.
	Nested func(s *S, ctx context.Context) error
}

// Safepoint is an API[safepoint.Synchronizer, safepoint.Worker], set by that package.
var Safepoint any
