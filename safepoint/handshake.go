package safepoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// Handshakes
//
// The requester flags its targets, and runs every callback itself. For each it needs the synchronizer's one
// visit token, and a claim on the target, which keeps the target from running. The requester claims targets
// that are safe. A running target claims itself at a safe point and offers itself to the requester, but only
// if the token is free; otherwise it runs on. So targets do not wait through each other's callbacks.
//
// Invariants, and what breaks without each:
//
//  1. A claimed worker is safe and has wantVisit, and admit does not let it run. Otherwise it
//     could resume under its callback.
//  2. A callback runs with the visit token, inside the synchronizer's visitor, which is a worker like any
//     other. Otherwise callbacks could overlap each other, or a stop's function.

// ErrTerminated is returned by a handshake with a worker that had already ended.
var ErrTerminated = errors.New("safepoint: the worker has ended")

// A handshake is one call of Handshake or HandshakeAll.
type handshake struct {
	operation
	waitSet
	fn        func(*Worker)
	offers    chan *visit   // from a target that has claimed itself; sent under its shard's lock
	wake      chan struct{} // says that ready has grown
	hasWaited bool

	readyMu explore.Mutex
	ready   []*visit // of targets that have been safe since the requester last tried them
}

// A visit is one handshake's business with one target. The target has arrived once its callback begins.
type visit struct {
	arrival
	handshake *handshake
	isReady   bool // it is in the handshake's ready list; guarded by readyMu

	// Guarded by the shard's lock.
	missedTurns int
	waitedFor   *visit // the other handshake's visit that the target last waited behind
}

// workerVisits is a worker's part in handshakes. It is guarded by the shard's lock.
type workerVisits struct {
	pending    []*visit
	claimed    bool
	awaitsTurn bool          // the worker waits at a safe point, for a limited time, to be claimed
	done       chan struct{} // not nil from when the worker begins to wait for a visit until it next tries to run
}

// Handshake calls fn once, on the caller's goroutine, while w is safe and cannot
// resume. It stops nobody else. All that w did before happens before fn, and fn
// happens before all it does next.
//
// Callbacks run one at a time, and never during a stop's function. If w does not
// reach a safe point before ctx ends, or the timeout when ctx has no deadline, fn
// is not called and the error is a [*StallError].
func (s *Synchronizer) Handshake(ctx context.Context, name string, w *Worker, fn func(*Worker)) error {
	s.mustNotBeZero()
	if w == nil || w.s != s {
		panic(fmt.Sprintf("safepoint: Handshake %q with a worker that is not this synchronizer's", name))
	}
	return s.handshake(ctx, catalog.KindHandshake, name, w, fn)
}

// HandshakeAll is a Handshake with each worker that exists at the call, in any order.
// That includes those outside, and those that end before their turn. On a
// [*StallError], fn has been called for some of them.
func (s *Synchronizer) HandshakeAll(ctx context.Context, name string, fn func(*Worker)) error {
	return s.handshake(ctx, catalog.KindHandshakeAll, name, nil, fn)
}

// handshake visits target, or every worker if that is nil.
func (s *Synchronizer) handshake(ctx context.Context, kind, name string, target *Worker, fn func(*Worker)) (err error) {
	h := &handshake{fn: fn, offers: make(chan *visit, 1), wake: make(chan struct{}, 1)}
	h.init(ctx, s, kind, name)
	h.op, h.began = &h.operation, h.requested
	err = errAbnormal
	defer func() {
		h.withdraw()
		h.finish(0, clock.Now(), err)
	}()
	refusal := h.refusal()
	if refusal != nil {
		return refusal
	}
	if target == nil {
		s.eachWorker(h.addTarget)
	} else {
		target.shard.mu.Lock()
		h.addTarget(target)
		target.shard.mu.Unlock()
		if h.remaining.Load() == 0 {
			return ErrTerminated
		}
	}
	for h.remaining.Load() > 0 {
		cause := h.step()
		if cause != nil {
			return h.giveUp(cause, h.stragglers(), h.behind())
		}
	}
	return nil
}

// behind names the operation that keeps this one's callbacks from running, if any.
func (h *handshake) behind() string {
	if a := h.s.gate.Load(); a != nil {
		return a.stop.name
	}
	if v := h.s.visiting.Load(); v != nil && v.handshake != h {
		return v.handshake.name
	}
	return ""
}

// addTarget makes w a target, unless it has ended. It needs the shard's lock.
func (h *handshake) addTarget(w *Worker) {
	if !w.expose(wantVisit) {
		return
	}
	v := &visit{handshake: h}
	h.remaining.Add(1)
	h.add(&v.arrival, w)
	w.visits.pending = append(w.visits.pending, v)
	if !isRunning(w.word.Load()) {
		v.markReady()
	}
}

// markReady asks the requester to try the target, which is safe or lately was.
func (v *visit) markReady() {
	h := v.handshake
	h.readyMu.Lock()
	defer h.readyMu.Unlock()
	if !v.isReady {
		v.isReady, h.ready = true, append(h.ready, v)
		wake.Signal(h.wake)
	}
}

// takeReady removes a visit from the ready list, or returns nil.
func (h *handshake) takeReady() *visit {
	h.readyMu.Lock()
	defer h.readyMu.Unlock()
	if len(h.ready) == 0 {
		return nil
	}
	v := h.ready[0]
	v.isReady, h.ready = false, h.ready[1:]
	return v
}

// step runs one callback, or waits for something that may allow one. It fails if the handshake's limit ends.
func (h *handshake) step() error {
	if err := h.expired(); err != nil {
		return err
	}
	// With a ready target the requester waits for the token, and without one for a target.
	// A select never chooses a nil channel.
	var token, readyGrew chan struct{}
	v := h.takeReady()
	if v != nil {
		token = h.s.visitToken
	} else {
		readyGrew = h.wake
	}
	select {
	case token <- struct{}{}:
		return h.visitIfSafe(v)
	default:
	}
	if !h.hasWaited {
		h.hasWaited = true
		h.watchStragglers()
		h.after(h.s.config.patience, h.askToYield)
	}
	select {
	case token <- struct{}{}:
		return h.visitIfSafe(v)
	case offered := <-h.offers:
		if v != nil {
			v.markReady()
		}
		return h.runCallback(offered)
	case <-readyGrew:
		return nil
	case <-h.limit().Done():
		return h.limit().Err()
	}
}

// visitIfSafe claims the target and runs its callback, if it is safe. It needs the visit token, and gives it back.
func (h *handshake) visitIfSafe(v *visit) error {
	w := v.worker
	w.shard.mu.Lock()
	// A worker that is waking from a visit gets to run first. It will be ready again at its next safe point.
	waking := w.visits.done != nil && !w.visits.awaitsTurn
	claimed := v.pending() && !isRunning(w.word.Load()) && !waking
	if claimed {
		v.claim()
	}
	w.shard.mu.Unlock()
	if !claimed {
		<-h.s.visitToken
		return nil
	}
	h.s.signalHold()
	return h.runCallback(v)
}

// runCallback calls fn for a claimed target. It needs the visit token, and ends the claim.
func (h *handshake) runCallback(v *visit) error {
	defer v.endClaim()
	err := h.s.visitor.Enter(h.limit())
	if err != nil {
		return err
	}
	defer h.s.visitor.Leave()
	v.markArrived()
	h.remaining.Add(-1)
	start := time.Now()
	explore.Yield()
	h.fn(v.worker)
	h.extendTimeout(time.Since(start))
	return nil
}

// claim keeps the target, which is safe, from running. It needs the visit token and the shard's lock.
func (v *visit) claim() {
	w := v.worker
	w.visits.claimed, w.visits.awaitsTurn = true, false
	w.s.visiting.Store(v)
}

// endClaim lets the target run again, and gives back the visit token.
func (v *visit) endClaim() {
	w := v.worker
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.s.visiting.Store(nil)
	<-w.s.visitToken
	w.visits.claimed = false
	v.handshake.dropTarget(w)
	if w.visits.done != nil {
		close(w.visits.done)
	}
}

// dropTarget removes the handshake's visit from w. It needs the shard's lock.
func (h *handshake) dropTarget(w *Worker) {
	visits := &w.visits
	visits.pending = slices.DeleteFunc(visits.pending, func(v *visit) bool { return v.handshake == h })
	if len(visits.pending) > 0 || visits.claimed {
		return
	}
	w.word.And(^wantVisit)
	if visits.awaitsTurn {
		visits.awaitsTurn = false
		close(visits.done)
	}
}

// withdraw ends the handshake, and lets go of the targets that were not visited.
func (h *handshake) withdraw() {
	h.end()
	for _, d := range h.delays(delay.pending) {
		d.worker.shard.mu.Lock()
		h.dropTarget(d.worker)
		d.worker.shard.mu.Unlock()
	}
	select {
	case v := <-h.offers:
		v.endClaim()
	default:
	}
}

// The rest of this file runs on the target's goroutine.

// tellHandshakes tells the handshakes that wait for the worker that it is safe. It needs the shard's lock.
func (w *Worker) tellHandshakes() {
	for _, v := range w.visits.pending {
		v.markReady()
	}
}

const offersNotCounted = -1

// offerVisit is called by a safe worker that wants to run. It offers the worker to its oldest handshake, and
// reports whether a handshake holds the worker, which must then wait for done. It needs the shard's lock.
//
// offersLeft starts as offersNotCounted. It limits the worker to as many offers as it had handshakes at first,
// or a stream of them could hold it for ever. It is nil if the caller will not wait, and then no offer is made.
func (w *Worker) offerVisit(offersLeft *int) (done <-chan struct{}, held bool) {
	visits := &w.visits
	visits.done, visits.awaitsTurn = nil, false
	if offersLeft == nil {
		return nil, visits.claimed
	}
	if *offersLeft == offersNotCounted {
		*offersLeft = len(visits.pending)
	}
	if !visits.claimed && *offersLeft > 0 && len(visits.pending) > 0 {
		v := visits.pending[0]
		select {
		case w.s.visitToken <- struct{}{}:
			v.claim()
			v.handshake.offers <- v
		default:
			visits.awaitsTurn = v.missTurn()
		}
	}
	if visits.awaitsTurn {
		w.tellHandshakes()
	} else if !visits.claimed {
		return nil, false
	}
	*offersLeft = max(*offersLeft-1, 0)
	visits.done = make(chan struct{})
	return visits.done, true
}

// missTurn notes that the target was at a safe point while the token was taken. It reports whether the target
// should wait there, because other handshakes may never leave the token free. A target waits at most once
// behind any one callback, so a hung callback cannot freeze it. missTurn needs the shard's lock.
func (v *visit) missTurn() (awaitTurn bool) {
	v.restart()
	v.lateStack.Store(nil)
	other := v.worker.s.visiting.Load()
	if other == nil || other.handshake == v.handshake {
		return false
	}
	v.missedTurns++
	if v.missedTurns < 2 || v.waitedFor == other {
		return false
	}
	v.waitedFor = other
	return true
}

// awaitVisit waits for done, which offerVisit returned. It reports false if giveUp is closed first.
func (w *Worker) awaitVisit(done, giveUp <-chan struct{}) (released bool) {
	var turnTimeout <-chan time.Time
	w.shard.mu.Lock()
	awaitsTurn := w.visits.awaitsTurn
	w.shard.mu.Unlock()
	if awaitsTurn {
		timer := time.NewTimer(min(w.s.config.patienceLimit, defaultPatienceLimit))
		defer timer.Stop()
		turnTimeout = timer.C
	}
	select {
	case <-done:
		return true
	case <-turnTimeout:
		return true
	case <-giveUp:
	}
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.visits.done, w.visits.awaitsTurn = nil, false
	w.tellHandshakes()
	return false
}
