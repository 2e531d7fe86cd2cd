package safepoint

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fermata-go/fermata/internal/event/catalog"
	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/stack"
)

// An operation flags the workers that it must wait for, and adds an arrival for each to a wait set.
// A worker marks its arrival when it has done what the operation needs, and the set's count goes down.
// The arrivals are also the record of who was late, from which errors, events and the live page are made.

// A waitSet is the workers that one attempt, handshake or grace period waits for.
type waitSet struct {
	op         *operation
	began      time.Time    // the set's other times are offsets from this
	beganTicks clock.Ticks  // the same instant, for events
	remaining  atomic.Int64 // arrivals not yet counted, plus one during a scan of the shards

	// Offsets and durations that tell whether late workers could run; see probeRunQueue.
	runQueueDelay, probeReturned atomic.Int64

	link list.Link[waitSet] // in the synchronizer's inProgress, if Item is set; guarded by that list's lock

	mu           explore.Mutex
	arrivals     []*arrival
	timers       []*time.Timer
	askedToYield bool
	over         bool
}

// An arrival is one worker's entry in a wait set. It is pending until the worker has arrived.
type arrival struct {
	set    *waitSet
	worker *Worker
	name   string // the worker may be another Run's by the time this is read

	since, arrived atomic.Int64 // offsets; arrived is 0 while pending
	poll           *stack.Stack // where a late worker arrived; written before arrived
	lateStack      atomic.Pointer[lateStack]
}

// now returns an offset, which is never 0. It reads package time's clock, as the set's timers do.
func (set *waitSet) now() time.Duration { return max(time.Since(set.began), 1) }

// add makes a the entry of w. It needs the lock of w's shard, and w must have been flagged.
func (set *waitSet) add(a *arrival, w *Worker) {
	a.set, a.worker, a.name = set, w, w.Name()
	set.mu.Lock()
	defer set.mu.Unlock()
	if len(set.arrivals) == cap(set.arrivals) && len(set.arrivals) >= 1024 {
		// Children can come and go without end during one attempt.
		set.arrivals = slices.DeleteFunc(set.arrivals, func(a *arrival) bool { return !a.pending() && !a.delayAt(0).late() })
		set.arrivals = slices.Grow(set.arrivals, len(set.arrivals))
	}
	set.arrivals = append(set.arrivals, a)
}

func (a *arrival) pending() bool { return a.arrived.Load() == 0 }

// restart keeps the time so far from counting towards the worker's lateness.
func (a *arrival) restart() { a.since.Store(int64(a.set.now())) }

// markArrived records the arrival. The caller lowers the set's count afterwards.
func (a *arrival) markArrived() { a.arrived.Store(int64(a.set.now())) }

// markArrivedHere is markArrived on the worker's own goroutine. It also records where a late worker arrived.
func (a *arrival) markArrivedHere() {
	now := a.set.now()
	if a.delayAt(now).late() {
		a.poll = stack.Here()
	}
	a.arrived.Store(int64(now))
}

// A delay is how long a wait set had waited for one worker at some instant.
type delay struct {
	*arrival
	start, end time.Duration // offsets
}

// delayAt returns the delay until the arrival, or until now if it is pending.
func (a *arrival) delayAt(now time.Duration) delay {
	start := time.Duration(a.since.Load())
	return delay{a, start, max(start, cmp.Or(time.Duration(a.arrived.Load()), now))}
}

// delays returns the delays that satisfy keep, all measured at one instant.
func (set *waitSet) delays(keep func(delay) bool) (kept []delay) {
	set.mu.Lock()
	defer set.mu.Unlock()
	now := set.now()
	for _, a := range set.arrivals {
		if d := a.delayAt(now); keep(d) {
			kept = append(kept, d)
		}
	}
	return kept
}

func (d delay) length() time.Duration { return d.end - d.start }

// late reports whether the worker took long enough to be called a straggler. A long
// patience makes a stop wait for a slow worker, but does not make that worker punctual.
func (d delay) late() bool { return d.length() >= min(d.set.op.s.config.patience, defaultPatience) }

func (d delay) stillLate() bool { return d.pending() && d.late() }

// delaysOperation reports whether the operation is waiting for this worker to act. A handshake's
// target that is safe, or lately missed its turn, is itself waiting for other callbacks to end.
func (d delay) delaysOperation() bool {
	if kind := d.set.op.kind; kind != catalog.KindHandshake && kind != catalog.KindHandshakeAll {
		return d.pending()
	}
	latelyMissedTurn := d.start != 0 && d.length() < defaultPatienceLimit
	return d.pending() && isRunning(d.worker.word.Load()) && !latelyMissedTurn
}

// longestFirst is the one order of stragglers, in which a stop's first is its culprit.
func longestFirst(a, b delay) int {
	return cmp.Or(cmp.Compare(b.length(), a.length()), cmp.Compare(a.worker.id(), b.worker.id()))
}

// longest returns the first n delays in the order of longestFirst. It is called while
// workers are held, so it does not sort the rest.
func longest(delays []delay, n int) (first []delay) {
	for _, d := range delays {
		i, _ := slices.BinarySearchFunc(first, d, longestFirst)
		if i < n {
			first = slices.Insert(first[:min(len(first), n-1)], i, d)
		}
	}
	return first
}

// spins is how often a requester reads the count before it sleeps. That takes 5 to 10 µs,
// which is what it costs to be woken.
const spins = 20_000

// spin reports whether the count reaches zero within a moment.
func (set *waitSet) spin() bool {
	for range spins {
		if set.remaining.Load() == 0 {
			return true
		}
	}
	return false
}

// after calls fn on its own goroutine in d, unless the set ends first.
func (set *waitSet) after(d time.Duration, fn func()) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if !set.over {
		set.timers = append(set.timers, time.AfterFunc(d, fn))
	}
}

// askToYield makes workers yield the processor at their polls until the set ends.
// Go gives each busy goroutine 10 ms, so thousands of them would starve the late ones.
func (set *waitSet) askToYield() {
	set.mu.Lock()
	defer set.mu.Unlock()
	if !set.over && !set.askedToYield {
		set.askedToYield = true
		set.op.s.yieldRequests.Add(1)
	}
}

// end undoes publish, after and askToYield.
func (set *waitSet) end() {
	s := set.op.s
	if set.link.Item != nil {
		s.inProgress.mu.Lock()
		set.link.Remove()
		s.inProgress.mu.Unlock()
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.askedToYield {
		s.yieldRequests.Add(-1)
	}
	for _, t := range set.timers {
		t.Stop()
	}
	set.over, set.askedToYield, set.timers = true, false, nil
}

func (set *waitSet) ended() bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.over
}

// A waitList is the wait sets of the handshakes and grace periods that have had to wait, oldest first.
type waitList struct {
	mu          sync.Mutex
	sets        list.List[waitSet]
	lastOverdue time.Time // when an AfterQuiesce function was last reported
}

// publish shows the set to the live page and PendingQuiesce, until it ends.
func (set *waitSet) publish() {
	l := &set.op.s.inProgress
	l.mu.Lock()
	defer l.mu.Unlock()
	set.link.Item = set
	l.sets.PushBack(&set.link)
}

func (l *waitList) all() []*waitSet {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(l.sets.All())
}
