package safepoint

import (
	"context"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/text"
)

// Blocking calls fn with the worker safe, so that operations go ahead without it.
// fn must not touch guarded state, or use the worker but for Context, Name and
// State. Blocking waits out any pause before it returns or unwinds. what names the
// wait in the worker.block event.
func (w *Worker) Blocking(what string, fn func()) {
	w.mustBeRunning("Blocking")
	w.wait(what, waiting, fn)
}

// Sleep waits for d with the worker safe, or returns ctx's error once that ends.
// Either way it waits out any pause before it returns.
func (w *Worker) Sleep(ctx context.Context, d time.Duration) (err error) {
	w.mustBeRunning("Sleep")
	w.wait("sleep", sleeping, func() {
		err = ctx.Err()
		if err != nil {
			return
		}
		if ctx.Done() == nil {
			time.Sleep(d)
			return
		}
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
			err = ctx.Err()
		}
	})
	return err
}

// wait is a declared wait: it calls fn with the worker in a safe phase, unless it is in Critical.
func (w *Worker) wait(what string, phase uint32, fn func()) {
	recorded := waitsAreRecorded()
	if recorded {
		what = text.Copy(what) // a stop may unmap it while the worker is safe
	}
	if w.critical == 0 {
		w.beginWait(phase)
		defer w.endWait()
	}
	w.timeWait(what, recorded, fn)
}

// beginWait makes a running worker safe, in a phase that is inside. A task gives up its slot.
func (w *Worker) beginWait(phase uint32) {
	w.saveWaitStack()
	explore.Yield()
	// A task gives up its permit too, so that a stop never scans the tasks that are queued.
	old := w.word.Load()
	if old&pollMask != 0 || w.task != nil || !w.word.CompareAndSwap(old, old|phase) {
		w.arrive(phase)
	}
	if w.task != nil {
		w.task.Release()
	}
}

// endWait undoes beginWait, however long that takes.
func (w *Worker) endWait() {
	if w.task == nil && w.resumeQuickly() {
		return
	}
	if w.word.Load()&phaseMask != waiting {
		w.arrive(waiting)
	}
	if w.task != nil {
		w.task.Acquire(nil)
	}
	w.resume()
}

func waitsAreRecorded() bool { return catalog.Block.Enabled() || catalog.InProgress.Enabled() }

// timeWait calls fn, and emits worker.block for the call if recorded is set.
func (w *Worker) timeWait(what string, recorded bool, fn func()) {
	if !recorded {
		fn()
		return
	}
	start := clock.Now()
	noted := w.noteWait(w.ctx, what, catalog.StateDeclared, start)
	if noted {
		defer w.forgetWait()
	}
	fn()
	catalog.Block.Emit(w.ctx, start, clock.Now(), catalog.BlockFields{Worker: w.Name(), WorkerID: w.id(), On: what})
}

// Lock is a safe point that then locks mu, with the worker safe while it waits.
// Use it for each mutex that any worker may own at a safe point; unlock as usual.
//
// The worker is never held while owning a mutex that it has only just won, so an
// operation may lock one that workers were merely waiting for.
func (w *Worker) Lock(mu sync.Locker) {
	w.mustBeRunning("Lock")
	w.Poll()
	if w.critical != 0 {
		mu.Lock()
		return
	}
	try, canTry := mu.(interface{ TryLock() bool })
	for won := false; !won; {
		won = canTry && try.TryLock() || w.contend(mu)
	}
}

// contend waits for mu with the worker safe, and returns with the worker running. If an
// operation wants the worker when it gets mu, it unlocks mu before it is held, and reports false.
func (w *Worker) contend(mu sync.Locker) (won bool) {
	w.beginWait(locking)
	hasSlot := w.task == nil
	defer func() {
		if !won && hasSlot {
			w.arrive(waiting)
			w.resume()
		} else if !won {
			w.endWait()
		}
	}()
	w.timeWait("lock", waitsAreRecorded(), mu.Lock)
	if !hasSlot {
		// A task keeps the mutex while it queues for a slot, or it might never have both
		// at once. It stops queueing when an operation begins, which may want the mutex.
		abort := w.s.nextHold()
		hasSlot = w.s.gate.Load() == nil && w.word.Load()&wantVisit == 0 && w.task.Acquire(abort)
	}
	won = hasSlot && (w.resumeQuickly() || w.tryAdmit(w.ctx, nil).admitted)
	if !won {
		mu.Unlock()
	}
	return won
}

// nextHold returns a channel that is closed when an operation next begins to hold workers.
func (s *Synchronizer) nextHold() <-chan struct{} {
	for {
		if c := s.holdSignal.Load(); c != nil {
			return *c
		}
		s.holdSignal.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

// signalHold closes the channel that nextHold has returned, if there is one.
func (s *Synchronizer) signalHold() {
	if s.holdSignal.Load() == nil {
		return
	}
	c := s.holdSignal.Swap(nil)
	if c != nil {
		close(*c)
	}
}
