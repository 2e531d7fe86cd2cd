package runtime

// Shares
//
// A group's virtual time is the slot time that it has used, divided by its weight. The
// next slot goes to the ready group with the least, so busy groups get time in proportion
// to their weights. Within a group, the queues share its time by the same rule. A group or
// queue that has been empty is brought up to near the virtual time of those being served,
// or it would shut them out while it caught up.
//
// Every function in this file needs rt.mu.

import (
	"container/heap"
	"time"

	"github.com/fermata-go/fermata/internal/sched/list"
	"github.com/fermata-go/fermata/internal/sys/clock"
)

// A class is one of a group's queues.
type class uint8

const (
	woken     class = iota // has just waited, or its caller is waiting in Run
	unstarted              // from Go
	sliced                 // used up a slice
	unwinding              // cancelled in a suspended group, whose only queue this then is
	classes
)

var (
	classWeights = [classes]float64{woken: 4, unstarted: 4, sliced: 1, unwinding: 4}
	// classHeadStarts is how far ahead, in slices, a queue that was empty may start.
	classHeadStarts = [classes]float64{woken: 4, unstarted: 2}
)

const (
	// groupHeadStart is the same for a group. With none, a group with few tasks would
	// lose its turn each time all of them were running.
	groupHeadStart = 8
	// maxOveruse is the most slot time that a group or queue has to make up for, so that
	// one long stall does not shut it out for as long again.
	maxOveruse = 100 * time.Millisecond
)

type shares struct {
	ready  groupHeap
	vtime  float64 // of the groups being served
	weight int     // of the groups that are ready or active
}

// groupShare is a group's part in shares.
type groupShare struct {
	queues     [classes]queue
	queueVtime float64 // of the queues being served
	vtime      float64
	heapIndex  int  // -1 unless the group is ready
	competing  int  // its part of shares.weight
	served     bool // it has had a slot
}

type queue struct {
	list.List[Task]
	vtime float64
}

// pushQueue puts a task at the back of the queue of its class.
func (rt *Runtime) pushQueue(t *Task) {
	q := &t.group.queues[t.class]
	if q.Len() == 0 {
		q.vtime = max(q.vtime, t.group.queueVtime-classHeadStarts[t.class]*float64(rt.sliceTicks))
	}
	q.PushBack(&t.link)
}

func (g *Group) hasRoom() bool { return g.active < g.slotLimit }

// nextQueue returns the queue that the group's next task comes from, or nil if none may run.
func (g *Group) nextQueue() (next *queue) {
	for c := range classes {
		q := &g.queues[c]
		if q.Len() > 0 && (!g.suspended || c == unwinding) && (next == nil || q.vtime < next.vtime) {
			next = q
		}
	}
	return next
}

// updateReady restores the scheduler's invariant 2 for g.
func (rt *Runtime) updateReady(g *Group) {
	s := &rt.shares
	ready := g.hasRoom() && g.nextQueue() != nil
	switch {
	case ready && g.heapIndex < 0:
		headStart := 0.0 // for a new group, or making groups would be a way to get ahead
		if g.served {
			headStart = groupHeadStart * float64(rt.sliceTicks) / float64(g.weight)
		}
		g.vtime = max(g.vtime, s.vtime-headStart)
		heap.Push(&s.ready, g)
	case !ready && g.heapIndex >= 0:
		heap.Remove(&s.ready, g.heapIndex)
	}
	s.weight -= g.competing
	g.competing = 0
	if ready || g.active > 0 {
		g.competing = g.weight
	}
	s.weight += g.competing
}

// pick returns the task that gets the next slot. Some group must be ready.
func (s *shares) pick() *Task {
	g := s.ready[0]
	q := g.nextQueue()
	s.vtime, g.queueVtime = max(s.vtime, g.vtime), max(g.queueVtime, q.vtime)
	return q.Front()
}

// account moves a task to state, and charges its group for any time that it has just run.
func (rt *Runtime) account(t *Task, state TaskState, now clock.Ticks) {
	elapsed := max(now-t.since, 0) // now was read before the lock was taken
	charged := t.state == TaskRunning && t.permit.counts()
	t.times[t.state] += elapsed
	t.state, t.since = state, t.since+elapsed
	if !charged {
		return
	}
	s, g, used := &rt.shares, t.group, float64(elapsed)
	q, weight := &g.queues[t.class], float64(g.weight)
	s.vtime += used / float64(s.weight)
	q.vtime = min(q.vtime+used/classWeights[t.class], g.queueVtime+rt.maxOveruse)
	g.vtime = min(g.vtime+used/weight, s.vtime+rt.maxOveruse/weight)
	if g.heapIndex >= 0 {
		heap.Fix(&s.ready, g.heapIndex)
	}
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
