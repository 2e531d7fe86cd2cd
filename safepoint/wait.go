package safepoint

import (
	"context"
	"sync"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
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
		if err = ctx.Err(); err != nil {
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

func (w *Worker) wait(what string, phase uint32, fn func()) {
	recorded := catalog.Block.Enabled()
	if recorded {
		what = text.Copy(what) // a stop may unmap it while the worker is safe
	}
	if w.critical == 0 {
		w.beginWait(phase)
		defer w.endWait()
	}
	w.timeWait(what, recorded, fn)
}

func (w *Worker) beginWait(phase uint32) {
	w.suspend(phase)
	if w.task != nil {
		w.task.Release()
	}
}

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

func (w *Worker) timeWait(what string, recorded bool, fn func()) {
	if !recorded {
		fn()
		return
	}
	start := clock.Now()
	fn()
	catalog.Block.Emit(w.ctx, start, clock.Now(), catalog.BlockFields{Worker: w.name, WorkerID: uint64(w.tag.ID), On: what})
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

// contend waits for mu and returns running. If the worker could not run on at once
// it has given mu up again, and reports false.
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
	w.timeWait("lock", catalog.Block.Enabled(), mu.Lock)
	if !hasSlot {
		// A task keeps the mutex while it queues for a slot, or it might never have
		// both at once; but not once an operation may want the mutex.
		abort := w.s.interruption()
		hasSlot = w.s.gate.Load() == nil && w.word.Load()&wantVisit == 0 && w.task.Acquire(abort)
	}
	if hasSlot {
		if won = w.resumeQuickly(); !won {
			stop, visit := w.tryAdmit(w.ctx, nil)
			won = stop == nil && visit == nil
		}
	}
	if !won {
		mu.Unlock()
	}
	return won
}
