package safepoint

// The protocol
//
// Each worker has one atomic word, which is its phase and the requests made of it (state.go).
// While there is no request, the worker's own goroutine changes phase with one compare-and-swap.
// An operation makes a request by setting a flag in the word, under the lock of the worker's shard.
// That makes the compare-and-swap fail, so the worker takes the same lock. All that is subtle is
// therefore sequential, and happens in two functions. A worker that becomes safe calls arrive, which
// tells the operations that wait for it. A worker that wants to run calls admit, which waits while
// an operation holds it.
//
// A safe worker may become running without the lock only if it has a permit. A stop closes the
// gate, so that no permit is granted, and revokes the permits that exist.
//
// Invariants, and what breaks without each:
//
//  1. A worker that is running or has a permit is on its shard's active list. Otherwise a stop
//     would miss it. A stop moves every other worker off that list, which is why idle workers
//     cost later stops nothing.
//  2. A permit is granted only under the shard's lock with the gate open. An attempt closes the
//     gate first. It then takes each lock, and revokes the permit of each safe worker; a running
//     worker loses its permit when it arrives. Otherwise a worker could slip in behind the scan.
//
// The invariants of each operation are at the head of attempt.go, handshake.go and quiesce.go.
//
// Locks nest in this order: the scheduler's, a stop's, a shard's, then a wait set's or a
// handshake's. No foreign code runs under any of them.

import (
	"context"

	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// arrive moves the worker to a safe phase, and tells the operations that wait for that.
func (w *Worker) arrive(phase uint32) {
	sh := w.shard
	sh.mu.Lock()
	w.emitSamples()
	word := w.word.Load()&^(phaseMask|permit|wantStop|wantCheck) | phase
	attempt := w.attempt
	if attempt != nil {
		w.arrival.markArrivedHere()
		w.attempt, w.arrival = nil, nil
	}
	var graces []*graceWait
	if !isInside(word) {
		graces, w.graces = w.graces, nil
		word &^= wantGrace
	}
	explore.Yield()
	w.word.Store(sh.place(w, word))
	w.tellHandshakes()
	sh.mu.Unlock()

	// The last arrival may arm the next attempt, which takes every shard's lock.
	explore.Yield()
	if attempt != nil {
		attempt.countArrival()
	}
	endGraceWaits(graces)
}

// resume makes a safe worker that is inside run again, however long that takes.
func (w *Worker) resume() {
	if !w.resumeQuickly() {
		_ = w.admit(w.ctx, nil) // it cannot fail without a limit
	}
}

// resumeQuickly makes a safe worker run if that needs no lock, and reports whether it did.
func (w *Worker) resumeQuickly() bool {
	explore.Yield()
	old := w.word.Load()
	return old&(permit|wantVisit) == permit && w.word.CompareAndSwap(old, old&^phaseMask)
}

// admit makes a safe worker run, once no operation holds it. ctx is the context that the worker
// enters or has entered with. If limit is not nil and ends first, admit returns its error.
func (w *Worker) admit(ctx, limit context.Context) error {
	offersLeft := offersNotCounted
	for {
		result := w.tryAdmit(ctx, &offersLeft)
		if result.admitted {
			return nil
		}
		var giveUp <-chan struct{}
		if limit != nil {
			giveUp = limit.Done()
		}
		if w.task != nil {
			w.task.Held(true)
		}
		var released bool
		if result.attempt != nil {
			released = result.attempt.hold(ctx, w, giveUp)
		} else {
			released = w.awaitVisit(result.visitDone, giveUp)
		}
		if w.task != nil {
			w.task.Held(false)
		}
		if !released {
			return limit.Err()
		}
	}
}

// An admission is the result of tryAdmit. If the caller said that it would wait, exactly one field is set.
type admission struct {
	admitted  bool            // the worker is running
	attempt   *attempt        // the worker must call this attempt's hold
	visitDone <-chan struct{} // the worker must call awaitVisit with this
}

// tryAdmit makes a safe worker run, or says what holds it. offersLeft is as for offerVisit.
// It is nil if the caller will not wait, and then no operation counts the worker as held.
func (w *Worker) tryAdmit(ctx context.Context, offersLeft *int) admission {
	s, sh := w.s, w.shard
	for {
		a := s.gate.Load()
		ancestorRuns := a != nil && s.runningAncestor(ctx) != nil // ctx is foreign code, so no lock yet
		sh.mu.Lock()
		visitDone, heldForVisit := w.offerVisit(offersLeft)
		if heldForVisit {
			sh.mu.Unlock()
			return admission{visitDone: visitDone}
		}
		word := w.word.Load() &^ (phaseMask | permit)
		explore.Yield()
		switch gate := s.gate.Load(); {
		case gate == nil:
			word |= permit
		case gate == a && ancestorRuns && a.expectChild(w):
			word |= wantStop
		case gate == a && (offersLeft == nil || a.stop.countHeld()):
			w.tellHandshakes()
			sh.mu.Unlock()
			return admission{attempt: a}
		default: // the gate has changed
			sh.mu.Unlock()
			continue
		}
		explore.Yield()
		w.word.Store(sh.place(w, word))
		sh.mu.Unlock()
		if s.yieldRequests.Load() > 0 {
			w.countdown = 0
		}
		return admission{admitted: true}
	}
}

// maxSpare is how many workers a shard keeps for later Runs. It covers a service's
// usual number of requests in flight; the workers of a larger burst are let go.
const maxSpare = 256

// A shard is a share of a synchronizer's workers. Each worker that is not closed is on
// one list, so that an operation reads only the workers that can concern it.
type shard struct {
	mu     explore.Mutex
	active list.List[Worker] // running, or with a permit: a stop reads these
	parked list.List[Worker] // inside and safe, with no permit: a grace period reads these too
	idle   list.List[Worker] // outside, with no permit
	spare  list.List[Worker] // pooled, and in no processor's cache
	_      [percpu.CacheLine]byte
}

// place puts w on the list that word calls for, and returns the word that w should have:
// a Run's worker that cannot be used again is closed. It needs mu.
func (sh *shard) place(w *Worker, word uint32) uint32 {
	phase := word & phaseMask
	isSpare := phase == pooled && word&uncached != 0
	switch {
	case phase == running || word&permit != 0:
		if !sh.active.Holds(&w.link) {
			sh.active.PushBack(&w.link)
		}
	case isInside(word):
		sh.parked.PushBack(&w.link)
	case phase == closed, phase == pooled && word&exposed != 0, isSpare && sh.spare.Len() >= maxSpare:
		w.link.Remove()
		return word&^phaseMask | closed
	case isSpare:
		sh.spare.PushBack(&w.link)
	default:
		sh.idle.PushBack(&w.link)
	}
	return word
}

// flagIf sets flags in w's word if the word satisfies ok, and reports whether it did.
// It needs the shard's lock.
func (w *Worker) flagIf(ok func(word uint32) bool, flags uint32) bool {
	for old := w.word.Load(); ok(old); old = w.word.Load() {
		explore.Yield()
		if w.word.CompareAndSwap(old, old|flags) {
			return true
		}
	}
	return false
}

// flagOrRevoke sets flags on a worker of the active list and reports true, if the worker is
// running. Otherwise it revokes the worker's permit, and moves the worker off that list.
// It needs the shard's lock.
func (w *Worker) flagOrRevoke(flags uint32) (flagged bool) {
	for {
		old := w.word.Load()
		explore.Yield()
		if isRunning(old) {
			if w.word.CompareAndSwap(old, old|flags) {
				return true
			}
		} else if w.word.CompareAndSwap(old, old&^permit) {
			w.shard.place(w, old&^permit)
			return false
		}
	}
}

// expose prepares a worker to be handed to user code, and sets flags on it. It reports
// false if the worker has ended. It needs the shard's lock.
func (w *Worker) expose(flags uint32) bool {
	if w.transient {
		flags |= exposed
	}
	return w.flagIf(isAlive, flags)
}

// lockEachShard yields the shards in turn, each with its lock taken.
func (s *Synchronizer) lockEachShard(yield func(*shard) bool) {
	for i, more := 0, true; more && i < len(s.shards); i++ {
		s.shards[i].mu.Lock()
		more = yield(&s.shards[i])
		s.shards[i].mu.Unlock()
	}
}

// eachWorker calls fn, under the shard's lock, for each of the user's workers that may be alive.
func (s *Synchronizer) eachWorker(fn func(*Worker)) {
	for sh := range s.lockEachShard {
		for _, l := range []*list.List[Worker]{&sh.active, &sh.parked, &sh.idle} {
			for w := range l.All() {
				if w != s.visitor {
					fn(w)
				}
			}
		}
	}
}
