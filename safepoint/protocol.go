package safepoint

// The protocol
//
// A worker's word holds its phase and what others want of it (state.go). The owner
// changes phase with one compare-and-swap while nobody wants anything, and under
// its shard's lock otherwise. Everyone else changes the word only under that lock.
// So all that is subtle is sequential, and a flag set under the lock freezes the
// phase changes that it concerns until the lock is released. The one exception is a
// registered worker's Leave, which can overtake a flag: see sweep.go.
//
// Invariants, and what breaks without each:
//
//  1. A worker that is running or has a permit is on its shard's active list.
//     Otherwise a stop would miss it. Nobody else is there for longer than one
//     stop, which is why idle workers cost a stop nothing.
//  2. A permit is granted only under the shard's lock with the gate open. An attempt
//     closes the gate first, then takes each lock and revokes every permit, or
//     leaves that to the worker's arrival.
//     Otherwise a worker could slip in behind the scan.
//  3. wantStop is set exactly while the worker has an unsettled debt, counted once
//     in that debt's own attempt. Otherwise a late arrival could complete the next
//     attempt while another worker runs.
//  4. An attempt's count rises only from above zero: arming holds one count, and a
//     child joins only while another is owed. Otherwise a worker could start after
//     the operation has.
//  5. An attempt is armed only when no debt of an earlier one is left: each was
//     settled or forgiven. Otherwise a worker could owe two at once.
//  6. A worker claimed by a handshake is safe and has wantVisit, and admit lets it
//     go no further. Otherwise it could resume under its callback.
//  7. A handshake's callback runs inside the synchronizer's own visitor worker, by
//     whoever holds the visit token. Otherwise callbacks could overlap each other,
//     or a stop's function.
//  8. wantGrace is set only on a worker that is inside, and is cleared in Quiescent or
//     before its next stay. Otherwise a newcomer could prolong a grace period.
//
// Locks nest in this order: the scheduler's, a stop's, a shard's, then a round's or
// a handshake's. No foreign code runs under any of them.

import (
	"context"

	"github.com/fermata-go/fermata/internal/sched/explore"
)

// suspend makes a running worker safe, in a phase that is inside.
func (w *Worker) suspend(phase uint32) {
	w.noteWait()
	explore.Yield()
	// A task gives up its permit with its slot, so that a stop never scans the queue.
	if old := w.word.Load(); old&pollMask != 0 || w.task != nil || !w.word.CompareAndSwap(old, old|phase) {
		w.arrive(phase)
	}
}

// arrive moves the worker to a safe phase under its shard's lock, and gives every
// operation that waits for that what it is owed.
func (w *Worker) arrive(phase uint32) {
	w.shard.mu.Lock()
	w.answer()
	if d := w.owes; d != nil {
		d.settleHere()
	}
	w.payAndUnlock(phase)
}

// payAndUnlock is the part of an arrival that any goroutine can do. It is called with
// the shard's lock, once any debt to an attempt is settled.
func (w *Worker) payAndUnlock(phase uint32) {
	sh := w.shard
	word := w.word.Load()&^(phaseMask|permit|wantStop|wantCheck) | phase
	owed := w.owes
	w.owes = nil
	var graces []*debt
	if !isInside(word) {
		graces, w.graces = w.graces, nil
		word &^= wantGrace
	}
	explore.Yield()
	w.word.Store(sh.file(w, word))
	w.announceSafe()
	sh.mu.Unlock()

	explore.Yield()
	if owed != nil {
		owed.round.attempt.pay(owed)
	}
	payGraces(graces)
}

// resume makes a safe worker that is inside run again, however long that takes.
func (w *Worker) resume() {
	if !w.resumeQuickly() {
		_ = w.admit(w.ctx, nil) // fails only when told to give up
	}
}

func (w *Worker) resumeQuickly() bool {
	explore.Yield()
	old := w.word.Load()
	return old&(permit|wantVisit) == permit && w.word.CompareAndSwap(old, old&^phaseMask)
}

// admit makes a safe worker run, once no operation holds it. ctx is that of the
// worker's stay inside. If limit is not nil, its end is the end of the wait.
func (w *Worker) admit(ctx, limit context.Context) error {
	var giveUp <-chan struct{}
	// A worker offers itself only to the handshakes that it finds on arrival, or a
	// stream of them could hold it for ever.
	offers := unknownOffers
	for {
		stop, visit := w.tryAdmit(ctx, &offers)
		if stop == nil && visit == nil {
			return nil
		}
		if limit != nil {
			giveUp = limit.Done()
		}
		if w.task != nil {
			w.task.Held(true)
		}
		var released bool
		if stop != nil {
			released = stop.hold(ctx, w, giveUp)
		} else {
			released = w.awaitVisit(visit, giveUp)
		}
		if w.task != nil {
			w.task.Held(false)
		}
		if !released {
			return limit.Err()
		}
	}
}

const unknownOffers = -1

// tryAdmit makes the worker run and returns nils, or returns what it must wait for:
// an attempt that now counts it as held, or the end of a handshake's callback.
// With nil offers the caller will not wait, and so nothing expects it to.
func (w *Worker) tryAdmit(ctx context.Context, offers *int) (stop *attempt, visit <-chan struct{}) {
	s, sh := w.s, w.shard
	for {
		a := s.gate.Load()
		excused := a != nil && s.runningAncestor(ctx) != nil
		sh.mu.Lock()
		if visit = w.visitToWaitFor(offers); visit != nil {
			sh.mu.Unlock()
			return nil, visit
		}
		word := w.word.Load() &^ (phaseMask | permit)
		explore.Yield()
		switch gate := s.gate.Load(); {
		case gate == nil:
			word |= permit
		case gate == a && excused && a.join(w):
			word |= wantStop
		case gate == a && (offers == nil || a.stop.countHeld()):
			w.announceSafe()
			sh.mu.Unlock()
			return a, nil
		default: // the gate has changed
			sh.mu.Unlock()
			continue
		}
		explore.Yield()
		w.word.Store(sh.file(w, word))
		sh.mu.Unlock()
		if s.yielding.Load() > 0 {
			w.fuel = 0
		}
		return nil, nil
	}
}

// flagIfRunning sets flags on a worker of the active list if it is running. Otherwise it takes
// the worker's permit, and moves it off that list. The caller holds the shard's lock.
func (w *Worker) flagIfRunning(flags uint32) bool {
	for {
		old := w.word.Load()
		word := old &^ permit
		if old&phaseMask == running {
			word = old | flags
		}
		explore.Yield()
		if !w.word.CompareAndSwap(old, word) {
			continue
		}
		if old&phaseMask != running {
			w.shard.file(w, word)
		}
		return old&phaseMask == running
	}
}

// demand makes a worker of the active list owe the attempt its arrival if it is running.
// Its arrival takes its permit. The caller holds the shard's lock.
func (a *attempt) demand(w *Worker) {
	if w.owes == nil && w.flagIfRunning(wantStop) { // one that owes has just joined
		a.pending.Add(1)
		w.owes = a.add(w, 0)
	}
}

// join counts a worker that is let in during the attempt, unless that is decided.
// The caller holds the shard's lock.
func (a *attempt) join(w *Worker) bool {
	for n := a.pending.Load(); n > 0 && n&abandoned == 0; n = a.pending.Load() {
		explore.Yield()
		if a.pending.CompareAndSwap(n, n+1) {
			w.owes = a.add(w, a.now())
			return true
		}
	}
	return false
}

// forgive cancels the debts of an attempt that nobody waits for any more.
func (a *attempt) forgive() {
	// A child that has been counted makes its debt before it lets go of its shard.
	for i := range a.s.shards {
		a.s.shards[i].mu.Lock()
		a.s.shards[i].mu.Unlock() //nolint:staticcheck // a barrier
	}
	for _, d := range a.owing() {
		w := d.worker
		w.shard.mu.Lock()
		if w.owes == d {
			w.owes = nil
			w.word.And(^wantStop)
		}
		w.shard.mu.Unlock()
	}
}
