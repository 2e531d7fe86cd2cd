package runtime

// Lanes
//
// While no task is queued there is no order to keep, so the runtime's lock would only make
// processors wait for each other. A free slot is then leased to a processor's lane, where
// Runs start and end, and tasks block and resume, under the lane's lock alone. The rest of
// the scheduler knows nothing of a task in a lane. Whatever needs more of one first claims
// it, and from then on it is like any other.
//
// Invariants, and what breaks without each:
//
//  1. A task's place says whose lock guards it and its runner, and changes only under the
//     locks of both places. Otherwise two goroutines could move it at once.
//  2. When the runtime's lock is free, no slot is leased while a task is ready or the inbox
//     is open. Otherwise a task could wait beside an idle slot, or be overtaken for ever.
//  3. A task in a lane is not cancelled, suspended or nested, and nor is its group limited,
//     cancelled or suspended, nor the runtime closing. A lane checks none of those.
//  4. A slot is leased only while the monitor runs, which takes it back at its next tick.
//     Otherwise a holder that stopped polling would never be noticed.
//  5. Only a task's own goroutine puts it in a lane. So once that has the runtime's lock and
//     has claimed the task, it need not look again.
//  6. When the runtime's lock is free, no slot is leased while holders and leases are more than
//     slots and loans. Otherwise a lane would go on starting tasks beyond the limit.
//
// The runtime's lock comes before a lane's, and lanes' in the order of their numbers.

import (
	"slices"

	"github.com/fermata-go/fermata/internal/sched/explore"
	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
	"github.com/fermata-go/fermata/internal/sys/percpu"
)

// A task's place is one of these, or a lane's number.
const (
	inScheduler = 0
	ended       = -1 // nothing in it changes any more
)

type lane struct {
	number int32           // from 1
	link   list.Link[lane] // in the runtime's leases; guarded by the runtime's lock

	mu      explore.Mutex
	leased  bool // written under both locks
	holder  *Task
	blocked list.List[Task]
	_       [percpu.CacheLine]byte
}

func newLanes(n int) []lane {
	lanes := make([]lane, n)
	for i := range lanes {
		lanes[i].number, lanes[i].link.Item = int32(i+1), &lanes[i]
	}
	return lanes
}

func (rt *Runtime) ownLane() *lane { return &rt.lanes[percpu.Hint(len(rt.lanes))] }

// lockLaneOf returns the task's lane, locked, or nil if it is in none.
func (rt *Runtime) lockLaneOf(t *Task) *lane {
	for n := t.place.Load(); n > 0; n = t.place.Load() {
		l := &rt.lanes[n-1]
		if l.mu.Lock(); t.place.Load() == n {
			return l
		}
		l.mu.Unlock()
	}
	return nil
}

func (l *lane) vacant() bool { return l.leased && l.holder == nil }

func (l *lane) seat(t *Task, now clock.Ticks) {
	t.runner.prepare()
	t.spend(TaskRunning, now)
	if l.holder = t; t.place.Load() != l.number {
		t.place.Store(l.number)
	}
}

// startInLane returns the runner of a new task that now has a slot, or nil.
func (rt *Runtime) startInLane(t *Task) *runner {
	l := rt.ownLane()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.vacant() || !t.group.unrestricted.Load() {
		return nil
	}
	r := rt.takeRunner(t)
	r.borrowed, t.started = true, true
	l.seat(t, t.accepted)
	return r
}

// blockInLane reports whether the task was in a lane, whose slot it has then given up.
func (rt *Runtime) blockInLane(t *Task, now clock.Ticks) bool {
	l := rt.lockLaneOf(t)
	if l == nil {
		return false
	}
	defer l.mu.Unlock()
	t.spend(TaskBlocked, now)
	l.holder = nil
	l.blocked.PushBack(&t.link)
	return true
}

// resumeInLane reports whether a task that was blocked in any lane now has the slot of this processor's.
func (rt *Runtime) resumeInLane(t *Task, now clock.Ticks) bool {
	from := t.place.Load()
	if from <= 0 {
		return false
	}
	l := rt.ownLane()
	first, second := &rt.lanes[min(from, l.number)-1], &rt.lanes[max(from, l.number)-1]
	first.mu.Lock()
	defer first.mu.Unlock()
	if second != first {
		second.mu.Lock()
		defer second.mu.Unlock()
	}
	if t.place.Load() != from || !l.vacant() {
		return false
	}
	t.link.Remove()
	t.class = woken
	t.spend(TaskQueued, now)
	l.seat(t, now)
	return true
}

// endInLane reports whether the task was in a lane, where it has then ended.
func (rt *Runtime) endInLane(t *Task, err error, now clock.Ticks) bool {
	l := rt.lockLaneOf(t)
	if l == nil {
		return false
	}
	defer l.mu.Unlock()
	l.holder = nil
	t.spend(TaskDone, now)
	t.settle(err)
	return true
}

// The rest is called with the runtime's lock.

// lease gives the caller's lane a slot if one is to spare, and takes in blocked, the caller's
// own task, unless that is nil. It follows dispatch.
func (rt *Runtime) lease(blocked *Task) {
	if rt.holders.Len()+rt.leases.Len() >= rt.slots || rt.drained != nil || !rt.monitor.running {
		return
	}
	l := rt.ownLane()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leased = true
	rt.leases.PushBack(&l.link)
	if t := blocked; t != nil && t.cause == nil && !t.suspended && t.runner.nesting == (nesting{}) && t.group.unrestricted.Load() {
		rt.disown(t)
		rt.monitor.sliced = slices.DeleteFunc(rt.monitor.sliced, func(other *Task) bool { return other == t })
		l.blocked.PushBack(&t.link)
		t.place.Store(l.number)
	}
}

// claim puts t under the runtime's lock, if it is in a lane.
func (rt *Runtime) claim(t *Task) {
	if l := rt.lockLaneOf(t); l != nil {
		defer l.mu.Unlock()
		rt.takeFrom(l, t)
	}
}

// takeFrom is called with the lane's lock. A holder brings its slot with it.
func (rt *Runtime) takeFrom(l *lane, t *Task) {
	g := t.group
	rt.levelIfNew(g)
	g.accepted++
	g.retired++
	rt.own(t)
	t.place.Store(inScheduler)
	if l.holder != t {
		rt.aside.PushBack(&t.link)
		return
	}
	l.holder, l.leased = nil, false
	l.link.Remove()
	rt.hold(t)
}

// endLease takes back the lane's slot, and any task that holds it.
func (rt *Runtime) endLease(l *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holder != nil {
		rt.takeFrom(l, l.holder)
	}
	l.leased = false
	l.link.Remove()
}

func (rt *Runtime) endLeases() {
	for l := range rt.leases.All() {
		rt.endLease(l)
	}
}

// claimAll empties the lanes. The leases go first, so that no task can move to a lane that has been emptied.
func (rt *Runtime) claimAll() {
	rt.endLeases()
	for i := range rt.lanes {
		l := &rt.lanes[i]
		l.mu.Lock()
		for t := range l.blocked.All() {
			rt.takeFrom(l, t)
		}
		l.mu.Unlock()
	}
}
