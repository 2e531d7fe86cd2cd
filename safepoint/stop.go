package safepoint

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// failedShare is the inverse of the share of time that failed attempts may hold workers.
const failedShare = 4

// A stop is one call of StopTheWorld.
type stop struct {
	operation
	id   uint64
	wake chan struct{} // tells the requester to look at the current attempt again

	mu      explore.Mutex // taken to start an attempt, which the last late worker may do
	current *attempt
	retryAt time.Time // no attempt starts before then
	over    bool      // no attempt starts at all

	watchdog watchdog
	ledger
	*aftermath
}

// lastSafepointID starts at a random million, so that the stops of two processes have different ids
// when their recordings or traces meet.
var lastSafepointID atomic.Uint64

func init() { lastSafepointID.Store((100_000 + rand.Uint64N(900_000)) * 1_000_000) }

// StopTheWorld holds every worker at a safe point, calls fn on the caller's
// goroutine, releases them, and returns fn's error. All that workers did before
// happens before fn, and fn happens before all they do next. They are released
// even if fn panics or exits.
//
// Stops are served in order. While a worker is late the others are held only for
// short attempts; see [WithPatience]. If the wait outlasts ctx, or the timeout when
// ctx has no deadline, fn is not called and the error is a [*StallError].
//
// A running worker must call it inside [Worker.Blocking], or it waits for itself.
func (s *Synchronizer) StopTheWorld(ctx context.Context, name string, fn func(context.Context) error) error {
	st := &stop{wake: make(chan struct{}, 1), aftermath: &aftermath{resumed: make(chan struct{})}}
	st.init(ctx, s, catalog.KindStop, name)
	st.of = st.name
	if err := st.takeTurn(); err != nil {
		st.queued, st.start = time.Since(st.requested), clock.Now()
		st.finish(0, st.start, err)
		return err
	}
	return st.serve(fn)
}

func (st *stop) serve(fn func(context.Context) error) (err error) {
	s := st.s
	// All that can be done before arming or after release is kept out of the pause.
	st.id = lastSafepointID.Add(1)
	st.held.Store(1)
	inner := &stopContext{Context: st.ctx, s: s}
	st.watchdog.start(st)

	a, cause := st.synchronize()
	st.start = clock.Now()
	if cause != nil {
		st.released = st.start
		err = st.stall(cause, st.stragglersAtDeadline(a), "")
		st.conclude(a, cause, err)
		return err
	}
	err = errAbnormal
	defer func() {
		inner.ended.Store(true)
		st.released = clock.Now()
		a.release(st.blameFor(a), st.released)
		st.pause = time.Since(a.began)
		st.conclude(a, nil, err)
	}()
	return st.watchdog.call(inner, fn)
}

// synchronize returns the last attempt, and nil if that holds every worker.
// Otherwise nobody is held, and nobody owes anything.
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
			a.forgive()
			return a, cause
		}
		st.noteLate(a)
		a = next // if the deadline has passed, the next turn of the loop abandons it
	}
}

// newAttempt makes the next attempt current. The caller holds mu.
func (st *stop) newAttempt() *attempt {
	a := &attempt{stop: st, number: 1, patience: st.s.patience, released: make(chan struct{}), pause: new(sched.Pause)}
	a.s, a.attempt = st.s, a
	if previous := st.current; previous != nil {
		a.number, a.patience = previous.number+1, min(2*previous.patience, st.s.patienceLimit)
	}
	st.current = a
	return a
}

func (st *stop) attempt() *attempt {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.current
}

// abandon releases the attempt's workers and reports true, unless all have arrived
// and the stop has not expired.
func (st *stop) abandon(a *attempt, expired bool) bool {
	if !expired && a.pending.Load() == 0 {
		return false
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	late := a.pending.Or(abandoned)
	if !expired && late == 0 {
		return false
	}
	st.over = expired
	a.askToYield()
	end := clock.Now()
	a.release(blame(a.filter(func(d *debt) bool { return d.owing() && d.late() })), end)

	// Failed attempts draw on a budget that fills at their share of the time, and
	// holds one first attempt: so a lone straggler is held on its first arrival.
	held := min(time.Since(a.began), 2*st.s.patienceLimit)
	st.retryAt = later(st.retryAt, a.began.Add(-failedShare*st.s.patience)).Add(failedShare * held)
	st.emitSync(a, end, int(late))
	return true
}

// backOff waits, holding nobody, until the attempt after a has been armed.
func (st *stop) backOff(a *attempt) error {
	if catalog.Straggler.Enabled() {
		a.after(0, a.capture)
	} else {
		a.after(st.captureDelay(), a.capture)
	}
	for a.pending.Load() != abandoned {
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

// conclude ends a stop whose workers have been released. cause is why it was given
// up, if it was.
func (st *stop) conclude(a *attempt, cause, err error) {
	s := st.s
	st.releasedAt, st.nextAttempt = time.Now(), st.retryAt
	s.previous = st.aftermath
	s.serving.Store(nil)
	<-s.queue

	a.end()
	st.watchdog.stop()
	st.emitBegin(a, cause)
	s.recent.add(st, a.pause.Straggler, err != nil)
	st.uncountHeld()
	st.finish(st.id, st.released, err)
}
