package safepoint

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/stats"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/wake"
)

// A stop takes the stop token, so stops are served one at a time and in order. It waits out the
// cooldown of the previous stop. It then makes attempts until one holds every worker (attempt.go), calls
// the function, and releases the workers. Last it emits its events, which say who was late.

// A stop is one call of StopTheWorld.
type stop struct {
	operation
	id    uint64
	inner *stopContext  // what the function is given
	wake  chan struct{} // tells the requester to look at the current attempt again

	mu      explore.Mutex // is needed to start an attempt, which the last late worker may do
	current *attempt
	retryAt time.Time // no attempt starts before then
	over    bool      // no attempt starts at all

	held     atomic.Int64 // workers that are held or not yet running again, plus one for the requester
	released clock.Ticks  // when the stop let its workers go for good
	cooldown *cooldown
	history  history
}

// A cooldown is what the next stop needs to know of a stop, to give workers their share of time.
// It is separate so that the synchronizer does not keep the stop, with its context and its workers.
type cooldown struct {
	name       string
	holds      atomic.Int64  // how many times the stop held a worker
	pause      time.Duration // how long the successful attempt held workers
	retryAt    time.Time     // the stop's last
	releasedAt time.Time
	resumedAt  time.Time     // written before resumed is closed
	resumed    chan struct{} // closed when every held worker runs again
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
	st := &stop{wake: make(chan struct{}, 1)}
	st.init(ctx, s, catalog.KindStop, name)
	err := st.takeTurn()
	st.queued = time.Since(st.requested)
	if err != nil {
		st.start = clock.Now()
		st.finish(0, st.start, err)
		return err
	}
	return st.serve(fn)
}

// takeTurn waits until the stop may make its first attempt. If it returns nil, the stop has the stop token.
func (st *stop) takeTurn() error {
	s := st.s
	err := st.refusal()
	if err != nil {
		return err
	}
	select {
	case s.stopToken <- struct{}{}:
	default: // only now is the limit's timer worth making
		select {
		case s.stopToken <- struct{}{}:
		case <-st.limit().Done():
			if ahead := s.serving.Load(); ahead != nil {
				return st.giveUp(st.limit().Err(), ahead.currentAttempt().stragglers(), ahead.name)
			}
			return st.giveUp(st.limit().Err(), nil, "")
		}
	}
	previous := s.cooldown
	if previous != nil && !st.waitOut(previous) {
		<-s.stopToken
		return st.giveUp(st.limit().Err(), nil, previous.name)
	}
	return nil
}

// waitOut lets the workers that the previous stop held run for as long as they were held, up to the
// patience limit. It reports false if the stop's limit ends first. It needs the stop token.
func (st *stop) waitOut(previous *cooldown) bool {
	st.retryAt = previous.retryAt
	until := st.retryAt
	if previous.holds.Load() > 0 {
		latest := previous.releasedAt.Add(st.s.config.patienceLimit)
		if !st.sleepUntil(latest, previous.resumed) {
			return false
		}
		if wake.Closed(previous.resumed) {
			until = later(until, earlier(previous.resumedAt.Add(previous.pause), latest))
		}
	}
	return st.sleepUntil(until, nil)
}

// serve stops the workers, calls fn and releases them. It needs the stop token, and gives it back.
func (st *stop) serve(fn func(context.Context) error) (err error) {
	// All that can be done before the first attempt or after the release is kept out of the pause.
	st.id = lastSafepointID.Add(1)
	st.cooldown = &cooldown{name: st.name, resumed: make(chan struct{})}
	st.held.Store(1)
	st.inner = &stopContext{Context: st.ctx, s: st.s}
	if tag := &st.s.functionTag; !tag.Fits(st.ctx) {
		tag.Fit(st.ctx)
	}

	a, cause := st.synchronize()
	st.start = clock.Now()
	if cause != nil {
		st.released = st.start
		err = st.giveUp(cause, st.history.addLastFailed(a), "")
		st.conclude(a, cause, err)
		return err
	}
	st.history.add(a)
	a.succeeded.Store(true)
	err = errAbnormal
	defer func() {
		st.released = clock.Now()
		a.release(st.history.culprit(), st.released)
		st.cooldown.pause = time.Since(a.began)
		st.conclude(a, nil, err)
	}()
	return st.callWatched(fn)
}

// conclude ends a stop whose workers have been released, and gives back the stop token.
// cause is why the stop was given up, if it was.
func (st *stop) conclude(last *attempt, cause, err error) {
	s := st.s
	st.cooldown.releasedAt, st.cooldown.retryAt = time.Now(), st.retryAt
	s.cooldown = st.cooldown
	s.serving.Store(nil)
	<-s.stopToken

	last.end()
	st.emitBegin(last, cause)
	s.recent.add(st, err != nil)
	st.uncountHeld()
	st.finish(st.id, st.released, err)
}

// countHeld counts a worker that is about to be held. It reports false if the stop is over.
func (st *stop) countHeld() bool {
	for n := st.held.Load(); n > 0; n = st.held.Load() {
		if st.held.CompareAndSwap(n, n+1) {
			st.cooldown.holds.Add(1)
			return true
		}
	}
	return false
}

// uncountHeld is called by each worker that runs again, and by the requester. The last of them emits safepoint.end.
func (st *stop) uncountHeld() {
	if st.held.Add(-1) != 0 {
		return
	}
	end, holds := st.released, st.cooldown.holds.Load()
	if holds > 0 {
		end = clock.Now()
	}
	catalog.End.Emit(context.Background(), st.released, end, catalog.EndFields{SafepointID: st.id, Operation: st.name, Released: int(holds)})
	st.cooldown.resumedAt = time.Now()
	close(st.cooldown.resumed)
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// maxStragglerEvents keeps a stop with thousands of late workers to a readable tree.
const maxStragglerEvents = 16

// A history is what a stop remembers of its attempts, for its culprit, its error and its events.
// Only the requester changes it, and not after an attempt has succeeded.
type history struct {
	first   *attempt
	longest []delay // the stop's stragglers, in the order of longestFirst
	recent  []delay // the late workers of the last attempt that had any

	// waitedForHeld says that the recent ones arrived as soon as the held workers were released. They
	// were probably waiting for a held worker, so their stacks can be captured only during an attempt.
	waitedForHeld bool
	withStacks    []delay // the latest such workers of which a stack was captured
}

// add records the late workers of an attempt that is over.
func (h *history) add(a *attempt) {
	if h.first == nil {
		h.first = a
	}
	late := a.delays(delay.late)
	if len(late) == 0 {
		return
	}
	h.recent = late
	h.longest = longest(slices.Concat(h.longest, late), maxStragglerEvents)
	outlastedRelease := func(d delay) bool { return d.pending() || d.end > 2*a.patience }
	h.waitedForHeld = a.number > 1 && !slices.ContainsFunc(late, outlastedRelease)
	if !h.waitedForHeld {
		h.withStacks = nil
	} else if slices.ContainsFunc(late, delay.hasStack) {
		h.withStacks = late
	}
}

// addLastFailed is add for the last attempt of a stop that is given up. It returns the stragglers for the stop's
// error. They are an earlier attempt's if the deadline fell between attempts, or came before stacks were captured.
func (h *history) addLastFailed(a *attempt) []Straggler {
	withStacks := h.withStacks
	h.add(a)
	late := a.delays(delay.stillLate)
	if len(late) == 0 {
		late = h.recent
	}
	if len(late) == 0 {
		late = a.delays(delay.pending)
	}
	if len(withStacks) > 0 && !slices.ContainsFunc(late, delay.hasStack) && a.now() <= 2*failedShare*a.patience {
		late = withStacks
	}
	return describe(late)
}

// culprit returns the name of the straggler that was late longest, or "" if no worker was late.
func (h *history) culprit() string {
	if len(h.longest) == 0 {
		return ""
	}
	return h.longest[0].name
}

// listNames names the workers that were late longest, and counts the rest.
func listNames(late []delay) string {
	var names []string
	for _, d := range longest(late, maxNamed) {
		names = append(names, d.name)
	}
	return joinNamed(names, len(late))
}

// emitSync emits safepoint.sync for an attempt that ended with so many workers late.
func (st *stop) emitSync(a *attempt, end clock.Ticks, late int) {
	stats.Attempts.Observe(stats.Key{Operation: st.name}, 0)
	catalog.Sync.Emit(context.Background(), a.beganTicks, end, catalog.SyncFields{
		SafepointID: st.id, Operation: st.name, Attempt: a.number, Running: a.running, Late: late,
	})
}

// emitBegin emits safepoint.begin, the stragglers' events, and the safepoint.sync of a successful attempt.
func (st *stop) emitBegin(last *attempt, cause error) {
	h, outcome := &st.history, outcomeOf(cause)
	if cause == nil {
		st.emitSync(last, st.start, 0)
	}
	stats.TimeToSafepoint.Observe(stats.Key{Operation: st.name, Outcome: outcome}, st.start-h.first.beganTicks)
	if catalog.Straggler.Enabled() {
		for _, d := range h.longest {
			st.emitStraggler(d)
		}
	}
	if !catalog.Begin.Enabled() {
		return
	}
	arrived := last.delays(func(d delay) bool { return !d.pending() })
	if len(arrived) == 0 && cause == nil { // the last attempt found no worker running
		arrived = h.recent
	}
	var lastToArrive string
	if len(arrived) > 0 {
		lastToArrive = slices.MaxFunc(arrived, func(a, b delay) int { return cmp.Compare(a.end, b.end) }).name
	}
	catalog.Begin.Emit(context.Background(), h.first.beganTicks, st.start, catalog.BeginFields{
		SafepointID: st.id, Operation: st.name, Workers: h.first.workers, Running: h.first.running,
		Attempts: last.number, Stragglers: len(h.longest), LastToArrive: lastToArrive, Outcome: outcome,
	})
}

func (st *stop) emitStraggler(d delay) {
	s := d.straggler()
	fields := catalog.StragglerFields{
		SafepointID: st.id, Operation: st.name, Worker: d.name, WorkerID: d.worker.id(),
		Cause: string(s.Cause), Where: s.Where, Stack: s.frames,
	}
	if !d.pending() {
		fields.Poll = d.poll.Culprit()
	}
	at := func(offset time.Duration) clock.Ticks {
		return min(d.set.beganTicks+clock.Current().Ticks(offset), st.start)
	}
	catalog.Straggler.Emit(context.Background(), at(d.start), at(d.end), fields)
}
