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

// ErrTerminated is returned by a handshake with a worker that had already ended.
var ErrTerminated = errors.New("safepoint: the worker has ended")

// A handshake is one call of Handshake or HandshakeAll.
//
// The requester runs every callback. It claims targets that are safe, and a running
// one offers itself at a safe point, but only if it can take the visit token at
// once. So targets do not wait through each other's callbacks, as they would if all were held.
type handshake struct {
	operation
	round
	fn       func(*Worker)
	offers   chan *debt    // a claimed target, sent with the token and under its shard's lock
	wake     chan struct{} // ready has grown
	watching bool

	readyMu explore.Mutex
	ready   []*debt // targets that have been safe since the requester last tried them
}

// visits is a worker's part in handshakes. It is guarded by the shard's lock.
type visits struct {
	owed      []*debt
	claimed   bool
	lingering bool          // it waits a while to be claimed
	done      chan struct{} // not nil if the worker waits for the claim to end, or just has
}

// Handshake calls fn once, on the caller's goroutine, while w is safe and cannot
// resume. It stops nobody else. All that w did before happens before fn, and fn
// happens before all it does next.
//
// Callbacks run one at a time, and never during a stop's function. If w does not
// reach a safe point before ctx ends, or the timeout when ctx has no deadline, fn
// is not called and the error is a [*StallError].
func (s *Synchronizer) Handshake(ctx context.Context, name string, w *Worker, fn func(*Worker)) error {
	if w == nil || w.s != s {
		panic(fmt.Sprintf("safepoint: Handshake %q with a worker that is not this synchronizer's", name))
	}
	return s.handshake(ctx, catalog.KindHandshake, name, fn, func(h *handshake) bool {
		w.shard.mu.Lock()
		defer w.shard.mu.Unlock()
		return h.target(w)
	})
}

// HandshakeAll is a Handshake with each worker that exists at the call, in any order.
// That includes those outside, and those that end before their turn. On a
// [*StallError], fn has been called for some of them.
func (s *Synchronizer) HandshakeAll(ctx context.Context, name string, fn func(*Worker)) error {
	return s.handshake(ctx, catalog.KindHandshakeAll, name, fn, func(h *handshake) bool {
		s.eachWorker(func(w *Worker) { h.target(w) })
		return true
	})
}

func (s *Synchronizer) handshake(ctx context.Context, kind, name string, fn func(*Worker), choose func(*handshake) bool) (err error) {
	h := &handshake{fn: fn, offers: make(chan *debt, 1), wake: make(chan struct{}, 1)}
	h.init(ctx, s, kind, name)
	h.round.s, h.handshake, h.began = s, h, h.requested
	err = errAbnormal
	defer func() {
		h.withdraw()
		h.finish(0, clock.Now(), err)
	}()
	if err := h.refusal(); err != nil {
		return err
	}
	if !choose(h) {
		return ErrTerminated
	}
	for h.pending.Load() > 0 {
		if cause := h.step(); cause != nil {
			return h.stall(cause, h.stragglers(), h.behind())
		}
	}
	return nil
}

// behind names the operation that keeps this one's callbacks from running, if any.
func (h *handshake) behind() string {
	s := h.operation.s
	if a := s.gate.Load(); a != nil {
		return a.stop.name
	}
	if d := s.visiting.Load(); d != nil && d.round != &h.round {
		return d.round.handshake.name
	}
	return ""
}

// target makes w owe a visit, if it is alive. The caller holds the shard's lock.
func (h *handshake) target(w *Worker) bool {
	if !w.flagIf(isAlive, wantVisit|w.exposed()) {
		return false
	}
	h.pending.Add(1)
	d := h.add(w, 0)
	w.visits.owed = append(w.visits.owed, d)
	if w.word.Load()&phaseMask != running {
		h.markReady(d)
	}
	return true
}

func (h *handshake) markReady(d *debt) {
	h.readyMu.Lock()
	defer h.readyMu.Unlock()
	if !d.ready {
		d.ready, h.ready = true, append(h.ready, d)
		wake.Signal(h.wake)
	}
}

// takeReady removes a target from the ready list, or returns nil.
func (h *handshake) takeReady() *debt {
	h.readyMu.Lock()
	defer h.readyMu.Unlock()
	if len(h.ready) == 0 {
		return nil
	}
	d := h.ready[0]
	d.ready, h.ready = false, h.ready[1:]
	return d
}

// step tries one target, waiting for one if need be.
func (h *handshake) step() error {
	if err := h.expired(); err != nil {
		return err
	}
	s := h.operation.s
	var token chan struct{} // nil, and so never ready, without a target to use it on
	d := h.takeReady()
	if d != nil {
		token = s.visitToken
	}
	select {
	case token <- struct{}{}:
		return h.visitIfSafe(d)
	default:
	}
	if !h.watching {
		h.watching = true
		h.watch(h.captureDelay())
		h.after(s.patience, h.askToYield)
	}
	var readied chan struct{}
	if d == nil {
		readied = h.wake
	}
	select {
	case token <- struct{}{}:
		return h.visitIfSafe(d)
	case offered := <-h.offers:
		if d != nil {
			h.markReady(d)
		}
		return h.visit(offered)
	case <-readied:
		return nil
	case <-h.limit().Done():
		return h.limit().Err()
	}
}

// visitIfSafe is called with the token.
func (h *handshake) visitIfSafe(d *debt) error {
	w := d.worker
	w.shard.mu.Lock()
	// One that is waking from a visit gets to run first; it will call again.
	claimed := d.owing() && w.word.Load()&phaseMask != running && (w.visits.done == nil || w.visits.lingering)
	if claimed {
		w.claim(d)
	}
	w.shard.mu.Unlock()
	if !claimed {
		<-w.s.visitToken
		return nil
	}
	w.s.interruptWaiters()
	return h.visit(d)
}

// visit calls fn for a claimed target, then ends the claim and gives back the token.
func (h *handshake) visit(d *debt) error {
	defer d.endClaim()
	visitor := h.operation.s.visitor
	if err := visitor.Enter(lazyLimit{h.ctx, &h.operation}); err != nil {
		return err
	}
	defer visitor.Leave()
	d.settle()
	h.pending.Add(-1)
	start := time.Now()
	explore.Yield()
	h.fn(d.worker)
	h.excuse(time.Since(start))
	return nil
}

// A lazyLimit ends with an operation's limit, which is made only if it has to be.
type lazyLimit struct {
	context.Context
	op *operation
}

func (c lazyLimit) Done() <-chan struct{} { return c.op.limit().Done() }
func (c lazyLimit) Err() error            { return c.op.expired() }

func (d *debt) endClaim() {
	w := d.worker
	w.shard.mu.Lock()
	defer w.shard.mu.Unlock()
	w.s.visiting.Store(nil)
	<-w.s.visitToken
	w.visits.claimed = false
	w.dropVisit(d)
	if w.visits.done != nil {
		close(w.visits.done)
	}
}

// dropVisit forgets d. The caller holds the shard's lock.
func (w *Worker) dropVisit(d *debt) {
	v := &w.visits
	if v.owed = slices.DeleteFunc(v.owed, func(other *debt) bool { return other == d }); len(v.owed) == 0 && !v.claimed {
		w.word.And(^wantVisit)
		if v.lingering {
			v.lingering = false
			close(v.done)
		}
	}
}

// withdraw lets go of the targets that were not visited.
func (h *handshake) withdraw() {
	h.end()
	for _, d := range h.owing() {
		d.worker.shard.mu.Lock()
		d.worker.dropVisit(d)
		d.worker.shard.mu.Unlock()
	}
	select {
	case d := <-h.offers:
		d.endClaim()
	default:
	}
}
