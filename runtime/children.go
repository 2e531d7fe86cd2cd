package runtime

// Children
//
// A Run made with a task's Context is that task's child. The parent may be waiting for
// the child as a running worker. If the child then needed a slot, it could wait for the
// parent's own, or for one whose task is held by a stop that waits for the parent. So
// whenever a child would queue while an ancestor runs, it goes on without a slot.
//
// A child can still be queued under a running ancestor: the ancestor was not running when
// the child queued, or the child's group had no room. The monitor starts such a child
// once the ancestor has stopped polling.
//
// A parent keeps its slot while its child waits, and the child may wait for a task that
// needs that slot: the owner of a mutex, say. So when the runtime or a group is full of
// such parents, the monitor starts a queued task past the limit.
//
// Every function in this file needs rt.mu.

import "github.com/fermata-go/fermata/internal/sys/clock"

// childPermit returns the right by which a task may run without a slot, or noPermit.
func (rt *Runtime) childPermit(t *Task) permit {
	underRunning := false
	for p := t.parent; p != nil; p = p.parent {
		if p.state == TaskRunning && p.group == t.group {
			return parentsGroup
		}
		underRunning = underRunning || p.state == TaskRunning
	}
	// A stop waits for the ancestor, so it comes before the group's limit and suspension.
	if underRunning && (t.group.hasRoom() && !t.isSuspended() || synchronizer.Stopping(rt.Synchronizer)) {
		return otherGroup
	}
	return noPermit
}

// startAwaitedChildren starts the queued children that an ancestor seems to wait for. It
// returns the ancestors whose children still wait, and whether any such child is queued.
func (rt *Runtime) startAwaitedChildren(stopping bool, now clock.Ticks) (parents map[*Task]bool, queued bool) {
	parents = map[*Task]bool{}
	for t := range rt.waitingChildren.All() {
		for p := t.parent; p != nil; p = p.parent {
			if p.state != TaskRunning || !p.runner.silence.noticed && !stopping {
				continue
			}
			if permit := rt.childPermit(t); t.state == TaskQueued && permit != noPermit {
				rt.startAndWake(t, permit, now)
				break
			}
			parents[p] = true
			queued = queued || t.state == TaskQueued
		}
	}
	return parents, queued
}

// startPastParents starts a queued task if all that could make way for it are among parents.
func (rt *Runtime) startPastParents(parents map[*Task]bool, now clock.Ticks) {
	slotUsers, inGroup := 0, map[*Group]int{}
	for p := range parents {
		if p.permit == ownSlot {
			slotUsers++
		}
		if p.permit.counts() {
			inGroup[p.group]++
		}
	}
	if slotUsers == rt.slotUsers && len(rt.shares.ready) > 0 {
		rt.startAndWake(rt.shares.pick(), ownSlot, now)
	}
	for g, n := range inGroup {
		if q := g.nextQueue(); q != nil && n == g.active && !g.hasRoom() {
			rt.startAndWake(q.Front(), ownSlot, now)
			return
		}
	}
}
