package safepoint

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// Attempts and back-off
//
// An attempt is armed by closing the gate and flagging each running worker. It counts those workers
// down as they arrive, and holds each worker that then wants to run. If the count reaches zero, the stop's
// function can run. If the patience runs out first, the requester abandons the attempt: it releases the held
// workers, but the late ones stay flagged. The last of them to arrive arms the next attempt itself, and so
// is held by it before it can be late again. Each attempt has twice the patience of the one before.
//
// Invariants, and what breaks without each:
//
//  1. A worker has wantStop exactly while an attempt expects it, and its arrival is counted once, in
//     that attempt. Otherwise a late arrival could complete the next attempt while another worker runs.
//  2. An attempt's count rises only from above zero: arming adds one until it is done, and a child is let in
//     only while another worker is expected. Otherwise a worker could start after the stop's function has.
//  3. An attempt is armed only when no earlier one expects a worker: each has arrived, or its
//     arrival was cancelled. Otherwise two attempts could expect one worker.

const (
	// abandoned is set in an attempt's count once it has released its workers unfinished.
	// The count below it goes on, to tell when the last late worker has arrived.
	abandoned = 1 << 62
	// Failed attempts may hold workers for one part in failedShare of the time.
	failedShare = 4
)

// An attempt is one try at stopping every worker.
type attempt struct {
	waitSet
	stop     *stop
	number   int
	patience time.Duration

	workers, running int          // as arming found them
	succeeded        atomic.Bool  // every worker is held, and the stop's history is complete
	pause            *sched.Pause // written before released is closed
	released         chan struct{}
}

// synchronize makes attempts, and returns the last one. If the error is nil, that attempt holds
// every worker. Otherwise no worker is held or expected. It needs the stop token.
func (st *stop) synchronize() (*attempt, error) {
	st.mu.Lock()
	a := st.newAttempt()
	st.s.serving.Store(st)
	a.arm()
	st.mu.Unlock()
	for {
		a.await()
		cause := st.expired()
		if !st.abandon(a, cause != nil) {
			return a, nil
		}
		if cause == nil {
			cause = st.backOff(a)
		}
		st.mu.Lock()
		next := st.current
		st.over = cause != nil
		st.mu.Unlock()
		a.end()
		if next == a {
			a.cancelArrivals()
			return a, cause
		}
		st.history.add(a)
		a = next // if the deadline has passed, the next turn of the loop abandons it
	}
}

// newAttempt makes the next attempt current. It needs the stop's lock.
func (st *stop) newAttempt() *attempt {
	config := &st.s.config
	a := &attempt{stop: st, number: 1, patience: config.patience, released: make(chan struct{}), pause: new(sched.Pause)}
	a.op, a.arrivals = &st.operation, make([]*arrival, 0, len(st.s.shards))
	if previous := st.current; previous != nil {
		a.number, a.patience = previous.number+1, min(2*previous.patience, config.patienceLimit)
	}
	st.current = a
	return a
}

func (st *stop) currentAttempt() *attempt {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.current
}

// arm closes the gate, and expects each running worker. It needs the stop's lock.
func (a *attempt) arm() {
	s := a.stop.s
	a.remaining.Store(1)
	a.began, a.beganTicks = time.Now(), clock.Now()
	s.gate.Store(a)
	for sh := range s.lockEachShard {
		a.workers += sh.active.Len() + sh.parked.Len()
		for w := range sh.active.All() {
			// A child that was let in since the gate closed is expected already.
			if w.attempt == nil && w.flagOrRevoke(wantStop) {
				a.remaining.Add(1)
				a.expect(w, 0)
			}
		}
		a.running += sh.active.Len()
	}
	s.signalHold()
	explore.Yield()
	a.remaining.Add(-1)
}

// expect makes w report its next arrival to the attempt, which has counted w. It needs the shard's lock.
func (a *attempt) expect(w *Worker, since time.Duration) {
	w.attempt, w.arrival = a, new(arrival)
	w.arrival.since.Store(int64(since))
	a.add(w.arrival, w)
}

// expectChild expects a worker that is let in because its ancestor runs. It reports false if
// the attempt has already succeeded or been abandoned. It needs the shard's lock.
func (a *attempt) expectChild(w *Worker) bool {
	for n := a.remaining.Load(); n > 0 && n&abandoned == 0; n = a.remaining.Load() {
		explore.Yield()
		if a.remaining.CompareAndSwap(n, n+1) {
			a.expect(w, a.now())
			return true
		}
	}
	return false
}

// countArrival counts a worker that has arrived. The caller must have no lock.
func (a *attempt) countArrival() {
	remaining := a.remaining.Add(-1)
	if remaining == abandoned {
		a.stop.retry(a)
	}
	if remaining&^abandoned == 0 {
		wake.Signal(a.stop.wake)
	}
}

// await waits until every expected worker has arrived, the patience has run out or the stop's limit has ended.
func (a *attempt) await() {
	if a.remaining.Load() == 0 {
		return
	}
	processors := runtime.GOMAXPROCS(0)
	if processors > 1 && a.running <= processors && a.spin() {
		return
	}
	st := a.stop
	a.after(min(a.patience, defaultPatience)/4, a.probeRunQueue)
	// Stacks are usually captured during the back-off. The hold ends on time whatever a capture does.
	if st.history.waitedForHeld {
		a.after(min(a.patience, time.Until(st.deadline))/2, a.captureStacks)
	} else if a.patience > defaultPatienceLimit {
		a.after(st.captureDelay(), a.captureStacks)
	}
	timer := time.NewTimer(a.patience - time.Since(a.began))
	defer timer.Stop()
	for a.remaining.Load() != 0 {
		select {
		case <-st.wake:
		case <-timer.C:
			return
		case <-st.limit().Done():
			return
		}
	}
}

// abandon releases the attempt's workers and reports true, unless all have arrived
// and the stop has not expired.
func (st *stop) abandon(a *attempt, expired bool) bool {
	if !expired && a.remaining.Load() == 0 {
		return false
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	late := a.remaining.Or(abandoned)
	if !expired && late == 0 {
		return false
	}
	st.over = expired
	a.askToYield()
	end := clock.Now()
	a.release(listNames(a.delays(delay.stillLate)), end)

	// Each failed attempt puts off the next by failedShare times as long as it held workers. One first
	// attempt's worth is free, so that a lone straggler can arm the next attempt at its first arrival.
	config := &st.s.config
	held := min(time.Since(a.began), 2*config.patienceLimit)
	st.retryAt = later(st.retryAt, a.began.Add(-failedShare*config.patience)).Add(failedShare * held)
	st.emitSync(a, end, int(late))
	return true
}

// backOff waits, with no worker held, until the attempt after a has been armed.
func (st *stop) backOff(a *attempt) error {
	if catalog.Straggler.Enabled() {
		a.after(0, a.captureStacks)
	} else {
		a.after(st.captureDelay(), a.captureStacks)
	}
	for a.remaining.Load() != abandoned {
		select {
		case <-st.wake:
		case <-st.limit().Done():
			return st.limit().Err()
		}
	}
	for !st.retry(a) {
		if !st.sleepUntil(st.retryAt, nil) {
			return st.limit().Err()
		}
	}
	return nil
}

// retry arms the attempt after a, whose late workers have all arrived, if it is time.
// It reports whether that attempt has been armed, by this call or another.
func (st *stop) retry(a *attempt) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.current == a && !st.over && time.Until(st.retryAt) <= 0 {
		st.newAttempt().arm()
	}
	return st.current != a
}

// cancelArrivals stops expecting the late workers of an abandoned attempt, whose stop has been given up.
func (a *attempt) cancelArrivals() {
	for sh := range a.stop.s.lockEachShard {
		for w := range sh.active.All() {
			if w.attempt == a {
				w.attempt, w.arrival = nil, nil
				w.word.And(^wantStop)
			}
		}
	}
}

// release opens the gate, and wakes the held workers. straggler is for their worker.pause events.
func (a *attempt) release(straggler string, now clock.Ticks) {
	st := a.stop
	*a.pause = sched.Pause{SafepointID: st.id, Operation: st.name, Straggler: straggler, Start: a.beganTicks, End: now}
	st.s.lastPause.Store(a.pause)
	st.s.gate.Store(nil)
	explore.Yield()
	close(a.released)
}

// hold makes a worker that countHeld has counted wait for the release. It reports
// false if giveUp is closed first.
func (a *attempt) hold(ctx context.Context, w *Worker, giveUp <-chan struct{}) (released bool) {
	st, start := a.stop, clock.Now()
	defer st.uncountHeld()
	fields := catalog.PauseFields{SafepointID: st.id, Operation: st.name, Worker: w.Name(), WorkerID: w.id(), Attempt: a.number}
	noted := w.noteWait(ctx, st.name, catalog.StateHeld, start)
	if noted {
		defer w.forgetWait()
	}
	select {
	case <-a.released:
		released, fields.Straggler = true, a.pause.Straggler
	case <-giveUp:
		if a.succeeded.Load() {
			fields.Straggler = st.history.culprit()
		} else {
			fields.Straggler = listNames(a.delays(delay.late))
		}
	}
	end := clock.Now()
	stats.PauseTime.Observe(stats.Key{Operation: st.name}, end-start)
	catalog.NotePause(ctx)
	catalog.Pause.Emit(ctx, start, end, fields)
	return released
}
