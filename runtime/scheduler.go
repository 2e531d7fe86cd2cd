package runtime

// The scheduler
//
// One lock guards it all, because shares by weight need one view of all groups. While
// nothing is queued, most tasks go around it: see lane.go.
//
// Invariants, and what breaks without each:
//
//  1. A task that has not ended is in exactly one place: holders, a queue
//     of its group, aside, or a lane. Otherwise it would be lost, or run twice.
//  2. A group is in the ready heap exactly when a task of its could take a slot.
//     Every change to a group's queues, holders or suspension is followed by review.
//  3. When the lock is free, no task is ready while holders are fewer than slots plus
//     loans. Every change that could break this is followed by dispatch.
//  4. A runner's signal gets one value for each wait: true with a slot, or false if
//     it is to get none: cancelled before it started, or suspended while in Lock.
//     Otherwise a send could block, or a task run without a slot.
//  5. A task gives up its slot only while its worker is safe, so a stop waits only
//     for holders. The exception is a parent displaced by its own nested Run: see nested.go.
//
// No foreign code runs under the lock, and goroutines are woken after it.

import (
	"container/heap"
	"fmt"
	"time"

	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A class is one of a group's queues. They share the group's time as groups share
// the runtime's, so the first two go ahead without starving the third.
type class uint8

const (
	woken     class = iota // has just waited, or its caller is waiting in Run
	unstarted              // from Go
	spent                  // used up a slice
	unwinding              // cancelled in a suspended group, whose only queue this then is
	classes
)

var (
	classWeights = [classes]float64{woken: 4, unstarted: 4, spent: 1, unwinding: 4}
	// classCredits is how far ahead, in slices, a queue that was empty may start.
	classCredits = [classes]float64{woken: 4, unstarted: 2, spent: 0}
)

const (
	// groupCredit is how many slices a group can save up while it has nothing queued.
	// With none, a group with few tasks would lose its turn each time all were running.
	groupCredit = 8
	// maxDebt is the most slot time that a group has to make up for, so that one long
	// stall does not shut it out for as long again.
	maxDebt = 100 * time.Millisecond
)

type queue struct {
	list.List[Task]
	vtime float64
}

func (rt *Runtime) lock() { rt.mu.Lock() }

// accept queues a new task, or returns why not. The caller holds the lock, and dispatches.
func (rt *Runtime) accept(t *Task, c class) error {
	g := t.group
	switch {
	case rt.drained != nil:
		return ErrClosed
	case g.cause != nil:
		return g.cause
	case g.accepted-g.retired >= int64(g.queueLimit):
		return fmt.Errorf("%w: group %q has %d tasks waiting to start", ErrOverloaded, g.name, g.queueLimit)
	}
	g.accepted++
	rt.own(t)
	rt.enqueue(t, c)
	return nil
}

// own counts a task among the runtime's and its group's.
func (rt *Runtime) own(t *Task) {
	g := t.group
	rt.live++
	if g.live++; g.live == 1 {
		rt.groups.PushBack(&g.link)
	}
}

func (rt *Runtime) disown(t *Task) {
	g := t.group
	rt.live--
	if g.live--; g.live == 0 {
		g.link.Remove()
	}
}

// enqueue puts a task that holds no slot where it waits for one.
func (rt *Runtime) enqueue(t *Task, c class) {
	g := t.group
	if g.suspended && t.cause != nil {
		c = unwinding
	}
	t.class = c
	if q := &g.queues[c]; t.suspended {
		rt.aside.PushBack(&t.link)
	} else {
		if q.Len() == 0 {
			q.vtime = max(q.vtime, g.floor-classCredits[c]*float64(rt.sliceTicks))
		}
		q.PushBack(&t.link)
	}
	rt.review(g)
	rt.startMonitor()
}

// levelIfNew starts a group with nothing saved up, or making groups would be a way to get ahead.
func (rt *Runtime) levelIfNew(g *Group) {
	if g.retired == 0 {
		g.vtime = rt.floor
	}
}

// review restores invariant 2 for g.
func (rt *Runtime) review(g *Group) {
	queued := g.queues[unwinding].Len()
	if !g.suspended {
		queued += g.queues[woken].Len() + g.queues[unstarted].Len() + g.queues[spent].Len()
	}
	switch ready := queued > 0 && g.holding < g.slotLimit; {
	case ready && g.heapIndex < 0:
		rt.levelIfNew(g)
		g.vtime = max(g.vtime, rt.floor-groupCredit*float64(rt.sliceTicks)/float64(g.weight))
		heap.Push(&rt.ready, g)
	case !ready && g.heapIndex >= 0:
		heap.Remove(&rt.ready, g.heapIndex)
	}
	rt.weight -= g.competing
	if g.competing = 0; g.heapIndex >= 0 || g.holding > 0 {
		g.competing = g.weight
	}
	rt.weight += g.competing
}

// dispatch restores invariant 3. If free is not nil it is a runner with no task,
// which takes the first that needs one.
func (rt *Runtime) dispatch(now clock.Ticks, free *runner) {
	for rt.holders.Len() < rt.slots+rt.lent() {
		t := rt.pick()
		if t == nil {
			return
		}
		if rt.holders.Len()+rt.leases.Len() >= rt.slots+rt.lent() {
			rt.endLease(rt.leases.Front())
			continue
		}
		if t.runner == nil && free != nil {
			free.task, t.runner = t, free
			rt.grant(t, now)
			free = nil
			continue
		}
		rt.grantAndWake(t, now)
	}
}

// pick returns the task that most deserves a slot, or nil.
func (rt *Runtime) pick() *Task {
	if len(rt.ready) == 0 {
		return nil
	}
	g := rt.ready[0]
	if g.suspended {
		return g.queues[unwinding].Front()
	}
	var best *queue
	for i := range g.queues {
		if q := &g.queues[i]; q.Len() > 0 && (best == nil || q.vtime < best.vtime) {
			best = q
		}
	}
	rt.floor, g.floor = max(rt.floor, g.vtime), max(g.floor, best.vtime)
	return best.Front()
}

// grant makes a task a holder.
func (rt *Runtime) grant(t *Task, now clock.Ticks) {
	g := t.group
	if !t.started {
		t.started = true
		g.retired++
	}
	t.runner.prepare()
	rt.account(t, TaskRunning, now)
	rt.hold(t)
	if rt.holders.Len()+rt.leases.Len() > rt.slots+rt.lent() { // a nested Run's task, or its parent, did not queue
		rt.endLeases()
	}
}

func (rt *Runtime) hold(t *Task) {
	rt.holders.PushBack(&t.link)
	t.group.holding++
	rt.review(t.group)
	rt.startMonitor()
}

func (rt *Runtime) grantAndWake(t *Task, now clock.Ticks) {
	r := t.runner
	if r == nil {
		r = rt.takeRunner(t)
		r.unborn = true
	}
	rt.grant(t, now)
	r.next, rt.granted = rt.granted, r
}

// unlock releases the lock, then wakes those who were given slots under it.
func (rt *Runtime) unlock() {
	r := rt.granted
	if r != nil {
		rt.granted = nil
	}
	rt.mu.Unlock()
	for r != nil {
		next := r.next
		if r.next = nil; r.unborn {
			r.unborn = false
			go r.serve()
		} else {
			r.signal <- true
		}
		r = next
	}
}

// unlockFor is unlock by a runner that wants a slot. If it has just been given one, it is
// spared the signal, and unlockFor reports true.
func (rt *Runtime) unlockFor(self *runner) (granted bool) {
	for at := &rt.granted; *at != nil; at = &(*at).next {
		if granted = *at == self; granted {
			*at, self.next = self.next, nil
			break
		}
	}
	rt.unlock()
	return granted
}

// release moves a task to state, and takes its slot if it has one. Unless it is
// blocked, it is left on no list.
func (rt *Runtime) release(t *Task, state TaskState, now clock.Ticks) {
	rt.account(t, state, now)
	if rt.holders.Holds(&t.link) {
		rt.repay(t.runner)
		rt.noteBack(t.runner)
		t.group.holding--
	}
	if state == TaskBlocked {
		rt.aside.PushBack(&t.link)
	} else {
		t.link.Remove()
	}
	rt.review(t.group)
}

// account moves a task to state, and charges its group for any time spent running.
func (rt *Runtime) account(t *Task, state TaskState, now clock.Ticks) {
	g, ran := t.group, t.state == TaskRunning
	if elapsed := t.spend(state, now); ran {
		q, debt := &g.queues[t.class], rt.maxDebt
		rt.floor += float64(elapsed) / float64(max(rt.weight, 1))
		q.vtime = min(q.vtime+float64(elapsed)/classWeights[t.class], g.floor+debt)
		g.vtime = min(g.vtime+float64(elapsed)/float64(g.weight), rt.floor+debt/float64(g.weight))
		if g.heapIndex >= 0 && len(rt.ready) > 1 {
			heap.Fix(&rt.ready, g.heapIndex)
		}
	}
}

// end finishes a task. The caller dispatches, if it held a slot.
func (rt *Runtime) end(t *Task, err error, now clock.Ticks) {
	g, stuck := t.group, t.runner != nil && t.runner.stuck.Load()
	rt.release(t, TaskDone, now)
	if !t.started {
		g.retired++
	}
	rt.disown(t)
	if r := t.runner; r == nil || r.parent == nil {
		rt.monitor.progress = true
	} else {
		rt.endChild(r, stuck, now)
	}
	t.settle(err)
	rt.finishClose()
}

// groupHeap orders groups by virtual time.
type groupHeap []*Group

func (h groupHeap) Len() int           { return len(h) }
func (h groupHeap) Less(i, j int) bool { return h[i].vtime < h[j].vtime }

func (h groupHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *groupHeap) Push(x any) {
	g := x.(*Group)
	g.heapIndex, *h = len(*h), append(*h, g)
}

func (h *groupHeap) Pop() any {
	last := len(*h) - 1
	(*h)[last].heapIndex = -1
	(*h)[last] = nil
	*h = (*h)[:last]
	return nil
}
